import socket
from urllib.error import URLError
from urllib.request import ProxyHandler, build_opener

from conftest import DIRECT_URL, PATIENCE, PROXY_URL, eventually


def scraper(spawn, url):
    with socket.create_server(("127.0.0.1", 0)) as reserved:
        address = f"127.0.0.1:{reserved.getsockname()[1]}"
    spawn(
        "prometheus-redis-exporter",
        f"--redis.addr={url}",
        f"--web.listen-address={address}",
        "--redis-only-metrics",
        "--include-config-metrics",
        "--export-client-list",
        "--check-keys=queue:*",
        "--check-streams=events",
        "--count-keys=queue:*",
    )

    def scrape():
        try:
            with build_opener(ProxyHandler({})).open(f"http://{address}/metrics", timeout=PATIENCE) as page:
                lines = page.read().decode().splitlines()
        except URLError:
            return None
        return dict(line.rsplit(" ", 1) for line in lines if not line.startswith("#"))

    return scrape


def names(samples):
    return {series.partition("{")[0] for series in samples}


def test_a_scrape_has_every_metric_of_a_direct_one(spawn, direct):
    direct.rpush("queue:mail", "a", "b", "c")
    direct.xadd("events", {"kind": "login"})
    expected = eventually(scraper(spawn, DIRECT_URL))
    samples = eventually(scraper(spawn, PROXY_URL))

    assert names(samples) >= names(expected)
    assert samples["redis_up"] == "1"
    assert samples['redis_exporter_last_scrape_error{err=""}'] == "0"
    assert samples['redis_key_size{db="db0",key="queue:mail"}'] == "3"
    assert samples['redis_stream_length{db="db0",stream="events"}'] == "1"
    assert samples["redis_config_maxclients"] == expected["redis_config_maxclients"]
