import json
import subprocess

import pytest
from conftest import DIRECT_URL, PATIENCE, PROXY_URL


def cli(*arguments, url=PROXY_URL, typed="", status=0):
    command = ["redis-cli", "-u", url, *arguments]
    done = subprocess.run(command, input=typed, capture_output=True, text=True, timeout=PATIENCE, check=False)
    assert done.returncode == status, done.stderr
    return done.stdout + done.stderr


@pytest.mark.parametrize("protocol", ["-2", "-3"])
def test_a_session_prints_what_it_would_directly(protocol):
    typed = "SELECT 3\nHSET h a 1\nHGETALL h\nMULTI\nINCR h\nKEYS *\nEXEC\nNO-SUCH\nDEL h\nGET h\n"
    printed = cli(protocol, "--no-raw", typed=typed)
    assert "WRONGTYPE" in printed
    assert printed == cli(protocol, "--no-raw", typed=typed, url=DIRECT_URL)


def test_mass_insertion_and_the_key_scans(direct):
    typed = "".join(f"SET key:{number} x\r\n" for number in range(5000)) + "RPUSH queue a b c\r\n"
    assert "errors: 0, replies: 5001" in cli("--pipe", typed=typed)
    assert direct.dbsize() == 5001
    assert len(set(cli("--scan", "--pattern", "key:*").split())) == 5000
    assert '"queue"\' has 3 items' in cli("--bigkeys")
    assert "Sampled 5001 keys" in cli("--memkeys")


def test_a_script_from_a_file(tmp_path):
    script = tmp_path / "add.lua"
    script.write_text("return {redis.call('INCRBY', KEYS[1], ARGV[1])}")
    assert json.loads(cli("--json", "--eval", script, "count", ",", "5")) == [5]


def test_a_refusal_is_a_failure():
    assert cli("-e", "FLUSHALL", status=1).startswith("NOPERM redfence: FLUSHALL refused")
