//! What the binary says about itself.

use std::process::Command;

use crate::support::{Process, Redis, redfence};
use crate::{ROOT, run};

#[test]
fn it_tells_its_version() {
    assert_eq!(
        run(ROOT, &["--version"]).stdout,
        format!("redfence {}\n", env!("CARGO_PKG_VERSION"))
    );
}

#[test]
fn the_examples_use_flags_that_exist() {
    let help = run(ROOT, &["--help"]).stdout;
    let listed = help.split_once("Commands:\n").unwrap().1.lines();
    let commands = listed.map_while(|line| line.split_whitespace().next());
    let pages =
        commands.filter(|name| *name != "help").map(|name| run(ROOT, &[name, "--help"]).stdout);
    let pages = pages.collect::<String>() + &help;
    assert!(pages.contains("\n  redfence "));
    for example in pages.lines().filter_map(|line| line.strip_prefix("  redfence ")) {
        let words = example.split(' ').take_while(|word| !["", ">", "|", "--"].contains(word));
        let run = run(ROOT, &words.chain(["--help"]).collect::<Vec<_>>());
        assert_eq!(run.status, 0, "{example}: {}", run.stderr);
    }
}

#[test]
fn bash_completes_a_flag() {
    let script = run(ROOT, &["completions", "bash"]).stdout
        + "COMP_WORDS=(redfence run --take); COMP_CWORD=2; _redfence redfence --take run; echo $COMPREPLY";
    let file = crate::folder_of(&[("script", &script)]);
    let output = Command::new("bash").arg(file.path().join("script")).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stdout), "--takeover\n");
}

#[test]
fn each_line_of_a_json_log_is_an_object() {
    let redis = Redis::start();
    let mut proxy = Process::spawn(
        redfence().args(["run", "--listen", "127.0.0.1:0", "--admin", "127.0.0.1:0"]).args([
            "--log-format",
            "json",
            "--upstream",
            &redis.url(),
        ]),
    );
    let find = |process: &Process, message: &str| {
        let log = process.output();
        let lines = log.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        let mut lines = lines.map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap());
        lines.find(|line| line["message"].as_str().unwrap().contains(message))
    };
    proxy.wait_until("it listens", |proxy| find(proxy, "listening").is_some());
    let address = find(&proxy, "listening").unwrap()["clients"].as_str().unwrap().parse().unwrap();
    crate::support::Client::connect(address).pipeline(&["CLIENT SETNAME a\"}{", "FLUSHALL"]);

    proxy.signal("TERM");
    assert!(proxy.wait_for_exit().success());
    let refusal = find(&proxy, "refused").unwrap();
    assert_eq!((&refusal["level"], &refusal["name"]), (&"WARN".into(), &r#"a\"}{"#.into()));
    assert!(find(&proxy, "stopped").is_some());
}
