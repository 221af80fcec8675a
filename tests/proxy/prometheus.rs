//! The files in `deploy/prometheus` and `deploy/grafana`, with a real Prometheus.

use std::fs::{self, File};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;
use tempfile::TempDir;

use crate::support::{PATIENCE, Port, Process, Proxy, Redis, get, pipeline};

const DEPLOY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/deploy");
const RULES: &str = "rules: [{ name: room, match: { keys: ['quota:*'] }, memory: { quota: 1mb } }]";

#[track_caller]
fn promtool(args: &[&str], input: impl Into<Stdio>) {
    let mut command = Command::new("promtool");
    let output = command.current_dir(DEPLOY).args(args).stdin(input).output().unwrap();
    let said = [output.stdout, output.stderr].concat();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&said));
}

struct Prometheus {
    _process: Process,
    port: Port,
    dir: TempDir,
}

impl Prometheus {
    /// With the shipped configuration, but for the address and the pace.
    fn scrape(proxy: &Proxy) -> Self {
        let (port, dir) = (Port::reserve(), TempDir::new().unwrap());
        let config = fs::read_to_string(format!("{DEPLOY}/prometheus/prometheus.yml"))
            .unwrap()
            .replace("redfence:9380", &proxy.admin.to_string())
            .replace("15s", "500ms")
            .replace("alerts.yml", &format!("'{DEPLOY}/prometheus/alerts.yml'"));
        fs::write(dir.path().join("prometheus.yml"), config).unwrap();
        let mut process = Process::spawn(Command::new("prometheus").current_dir(&dir).args([
            "--config.file=prometheus.yml",
            "--storage.tsdb.path=data",
            &format!("--web.listen-address={}", port.addr()),
        ]));
        process.wait_until("Prometheus is ready", |it| it.output().contains("ready to receive"));
        Self { _process: process, port, dir }
    }

    #[track_caller]
    fn api(&self, path: &str) -> Value {
        let response = get(self.port.addr(), &format!("/api/v1/{path}"));
        assert_eq!(response.status, 200, "{path}: {}", response.body);
        serde_json::from_str::<Value>(&response.body).unwrap()["data"].take()
    }

    fn has_data(&self, query: &str) -> bool {
        let data =
            self.api(&format!("query?query={}", utf8_percent_encode(query, NON_ALPHANUMERIC)));
        list(&data["result"]).any(|series| series["value"][1] != "NaN")
    }

    /// Repeats `step` until each query has returned data.
    #[track_caller]
    fn wait_for_data(&self, mut queries: Vec<String>, mut step: impl FnMut()) {
        let start = Instant::now();
        while !queries.is_empty() {
            assert!(start.elapsed() < 2 * PATIENCE, "no data for {queries:#?}");
            step();
            std::thread::sleep(Duration::from_millis(200));
            queries.retain(|query| !self.has_data(query));
        }
    }
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().unwrap().iter()
}

/// As Grafana would send them.
fn dashboard_queries() -> Vec<String> {
    let file = File::open(format!("{DEPLOY}/grafana/redfence.json")).unwrap();
    let dashboard: Value = serde_json::from_reader(file).unwrap();
    let targets = list(&dashboard["panels"]).flat_map(|panel| list(&panel["targets"]));
    let variables = list(&dashboard["templating"]["list"]).filter_map(|variable| {
        let arguments = variable["query"].as_str()?.strip_prefix("label_values(")?;
        Some(arguments.rsplit_once(',')?.0)
    });
    let values =
        [("$job", "redfence"), ("$instance", ".*"), ("$__rate_interval", "1m"), ("$__range", "1h")];
    let fill = |query: &str| {
        values.iter().fold(query.to_owned(), |query, (name, value)| query.replace(name, value))
    };
    targets.map(|target| target["expr"].as_str().unwrap()).chain(variables).map(fill).collect()
}

#[test]
#[ignore = "needs Prometheus, which scripts/test provides"]
fn the_alerts_pass_their_tests() {
    promtool(&["check", "config", "prometheus/prometheus.yml"], Stdio::null());
    promtool(&["test", "rules", "prometheus/alerts.test.yml"], Stdio::null());
}

#[test]
#[ignore = "needs Prometheus, which scripts/test provides"]
fn every_query_of_the_alerts_and_the_dashboard_returns_data() {
    let mut redis = Redis::start();
    redis.ok("SET quota:a 1");
    redis.call("SETRANGE big 999999 x");
    redis.call("SETRANGE ballast 50000000 x");
    redis.ok(format!("CONFIG SET maxmemory {}", redis.info_number("used_memory") * 105 / 100));
    // It is meant to have every kind of trouble.
    let proxy = Proxy::before(&redis).rules(RULES).allow_log("").start();
    let prometheus = Prometheus::scrape(&proxy);

    let rules = prometheus.api("rules");
    let alerts: Vec<_> = list(&rules["groups"]).flat_map(|group| list(&group["rules"])).collect();
    let queries_of = |is_wanted: fn(&str) -> bool| -> Vec<String> {
        let wanted = alerts.iter().filter(|alert| is_wanted(alert["name"].as_str().unwrap()));
        let queries: Vec<_> = wanted.map(|alert| alert["query"].as_str().unwrap().into()).collect();
        assert!(!queries.is_empty());
        queries
    };

    fs::write(proxy.path("rules.yaml"), "rules: [").unwrap();
    let (mut client, mut stalled) = (proxy.client(), proxy.client());
    stalled.send_raw(pipeline(&["GET big"; 16]));
    let queries = [queries_of(|name| !name.ends_with("Down")), dashboard_queries()].concat();
    let mut keys = (0..).map(|number| format!("SETRANGE growing:{number} 4000 x"));
    prometheus.wait_for_data(queries, || {
        client.pipeline(&["FLUSHALL", "KEYS a", &keys.next().unwrap()]);
    });

    let page = prometheus.dir.path().join("metrics");
    fs::write(&page, proxy.get("/metrics").body).unwrap();
    promtool(&["check", "metrics"], File::open(page).unwrap());

    redis.stop();
    prometheus.wait_for_data(queries_of(|name| name == "RedfenceUpstreamDown"), || {});
    proxy.process.signal("STOP");
    let others = queries_of(|name| name.ends_with("Down") && name != "RedfenceUpstreamDown");
    prometheus.wait_for_data(others, || {});
}
