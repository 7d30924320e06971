//! The binary is killed, or runs out of disk, in the middle of a script.
#![cfg(unix)]

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Seek, SeekFrom, Write};
use std::path::Path;
use std::process::Command;
use std::time::Instant;
use std::{env, thread};

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use tempfile::TempDir;

use crate::ledger::{Ledger, setups};
use crate::sandbox::{Run, Sandbox, setting};

/// Set for the run of a test that has a small disk of its own, mounted there.
const SMALL_DISK: &str = "ICESQL_SMALL_DISK";
const PAGE: u64 = 4096;

fn seeded() -> StdRng {
    StdRng::seed_from_u64(setting("ICESQL_SEED", 1) as u64)
}

#[test]
fn a_killed_process_loses_nothing() {
    let (mut rng, setups) = (seeded(), setups());
    let kills = setting("ICESQL_KILLS", 12).div_ceil(setups.len());
    for setup in &setups {
        let mut ledger = Ledger::new(Sandbox::new(), setup);
        for _ in 0..kills {
            let script = ledger.script(200);
            let mut child = ledger.sandbox.command(&ledger.arguments(&script)).spawn().unwrap();
            let lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
            let mut acknowledgements = lines.filter(|line| Ledger::is_acknowledgement(line));
            // The time that one statement takes sets the scale, on any machine and build.
            let mut acknowledged = acknowledgements.by_ref().take(1).count();
            let started = Instant::now();
            acknowledged += acknowledgements.by_ref().take(1).count();
            thread::sleep(started.elapsed().mul_f64(rng.random_range(0.0..3.0)));
            child.kill().unwrap();
            acknowledged += acknowledgements.count();
            let run = Run::from(child.wait_with_output().unwrap());
            assert_eq!(run.status, None, "it ended by itself: {}", run.stderr);
            ledger.check(acknowledged, true);
            ledger.check_view();
        }
    }
    println!("{} kills", kills * setups.len());
}

/// Runs a script that must run out of room, and checks the table.
fn check_refused(ledger: &mut Ledger, run: Run, causes: &[&str]) {
    let Run { status, stdout, stderr } = run;
    assert_eq!(status, Some(1), "{stderr}");
    assert!(causes.iter().any(|cause| stderr.contains(cause)), "{stderr}");
    let acknowledged = stdout.lines().filter(|line| Ledger::is_acknowledgement(line)).count();
    ledger.check(acknowledged, stderr.contains("the outcome of the commit is unknown"));
}

fn fill_disk(disk: &Path) {
    let (mut rng, setups) = (seeded(), setups());
    let times = setting("ICESQL_FULL_DISKS", 12).div_ceil(setups.len());
    for setup in &setups {
        let mut ledger = Ledger::new(Sandbox::within(disk), setup);
        for _ in 0..times {
            let mut filler = File::create(disk.join("filler")).unwrap();
            // Expiry makes room, so the disk is filled again until a statement runs out.
            let run = loop {
                let full = io::copy(&mut io::repeat(1), &mut filler).unwrap_err();
                assert_eq!(full.kind(), io::ErrorKind::StorageFull);
                let room = PAGE * rng.random_range(0..24);
                filler.set_len(filler.metadata().unwrap().len() - room).unwrap();
                filler.seek(SeekFrom::End(0)).unwrap();
                let run = ledger.run(&ledger.script(5));
                if run.status != Some(0) {
                    break run;
                }
                ledger.check(5, false);
            };
            check_refused(&mut ledger, run, &["No space left on device", "disk is full"]);

            filler.set_len(0).unwrap();
            ledger.run(&ledger.script(1)).ok();
            ledger.check(1, false);
        }
    }
    fs::remove_file(disk.join("filler")).unwrap();
    println!("{} full disks", times * setups.len());
}

#[test]
fn a_full_disk_loses_nothing() {
    if let Some(disk) = env::var_os(SMALL_DISK) {
        return fill_disk(disk.as_ref());
    }
    let disk = TempDir::new().unwrap();
    let on_small_disk = || {
        let mount = format!(r#"mount -t tmpfs -o size=8m icesql "${SMALL_DISK}" && exec "$@""#);
        let mut command = Command::new("unshare");
        command.args(["--map-root-user", "--mount", "sh", "-c", &mount, "sh"]);
        command.env(SMALL_DISK, disk.path());
        command
    };
    if !on_small_disk().arg("true").output().is_ok_and(|output| output.status.success()) {
        // Written past the harness, which hides what a passing test prints.
        let notice = "NOTICE: no private tmpfs can be mounted here, so a limit on file size stands in for a full disk.\n";
        io::stderr().write_all(notice.as_bytes()).unwrap();
        return a_limit_on_file_size_loses_nothing();
    }
    let this_test = ["--exact", "crashes::a_full_disk_loses_nothing", "--nocapture"];
    let output = on_small_disk().arg(env::current_exe().unwrap()).args(this_test).output();
    let printed = Run::from(output.unwrap()).ok();
    println!("{}", printed.lines().find(|line| line.ends_with("full disks")).expect(&printed));
}

#[test]
#[ignore = "stands in for the full disk where there can be none"]
fn a_limit_on_file_size_loses_nothing() {
    let mut rng = seeded();
    for setup in &setups() {
        let mut ledger = Ledger::new(Sandbox::new(), setup);
        let script = ledger.script(200);
        let binary = ledger.sandbox.command(&ledger.arguments(&script));
        // Blocks of 512 bytes: from less than a data file to about a metadata file.
        let limit = format!(r#"trap '' XFSZ; ulimit -f {}; exec "$@""#, rng.random_range(1..9));
        let mut limited = ledger.sandbox.program("/bin/sh");
        limited.args(["-c", &limit, "sh"]).arg(binary.get_program()).args(binary.get_args());
        let run = limited.output().unwrap().into();
        check_refused(&mut ledger, run, &["File too large", "disk I/O error"]);
        ledger.run(&ledger.script(1)).ok();
        ledger.check(1, false);
    }
}
