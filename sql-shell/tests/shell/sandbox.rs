//! A folder that is the binary's home and working directory.

use std::env;
use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};

use tempfile::TempDir;

/// A count from the environment, by which a test is made longer.
pub fn setting(variable: &str, default: usize) -> usize {
    env::var(variable).map_or(default, |text| text.parse().expect(variable))
}

pub struct Sandbox(TempDir);

pub struct Run {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Sandbox {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn within(folder: &Path) -> Self {
        Self(TempDir::new_in(folder).unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> &Self {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), contents).unwrap();
        self
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    /// The binary, or the one that `ICESQL_BINARY` names.
    pub fn command(&self, args: &[&str]) -> Command {
        let binary = env::var_os("ICESQL_BINARY").unwrap_or(env!("CARGO_BIN_EXE_icesql").into());
        let mut command = self.program(binary);
        command.args(args);
        command
    }

    /// A program, with none of the caller's configuration or credentials.
    pub fn program(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.0.path()).env_clear().env("HOME", self.0.path());
        command.env("AWS_EC2_METADATA_DISABLED", "true");
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn run(&self, args: &[&str]) -> Run {
        self.pipe(args, "")
    }

    pub fn pipe(&self, args: &[&str], input: impl AsRef<[u8]>) -> Run {
        let mut child = self.command(args).spawn().unwrap();
        // The binary may have exited, as it should on bad usage.
        let _ = child.stdin.take().unwrap().write_all(input.as_ref());
        child.wait_with_output().unwrap().into()
    }

    /// Starts the binary on a script that is yet to be written. It prints JSON lines.
    pub fn open(&self, args: &[&str]) -> Running {
        Running(self.command(args).args(["--format", "jsonl"]).spawn().unwrap())
    }

    /// The results of statements that must succeed.
    #[track_caller]
    pub fn print(&self, format: &str, sql: &str) -> String {
        self.run(&["--format", format, "-c", sql]).ok()
    }
}

pub struct Running(pub Child);

impl Running {
    /// Sends statements that end in a semicolon, and waits for their output. `None` if the process ends first.
    pub fn try_run(&mut self, statements: &str) -> Option<Vec<String>> {
        const END: &str = r#"{"done":1}"#;
        writeln!(self.0.stdin.as_mut()?, "{statements}\nSELECT 1 AS done;").ok()?;
        let mut lines = Vec::new();
        for line in BufReader::new(self.0.stdout.as_mut()?).lines().map(Result::unwrap) {
            if line == END {
                return Some(lines);
            }
            lines.push(line);
        }
        None
    }

    #[track_caller]
    pub fn run(&mut self, statements: &str) -> Vec<String> {
        self.try_run(statements).expect(statements)
    }

    /// Sends the end of the script.
    pub fn finish(mut self, statements: &str) -> Run {
        // The process may have ended.
        let _ = self.0.stdin.take().unwrap().write_all(statements.as_bytes());
        self.0.wait_with_output().unwrap().into()
    }
}

impl From<Output> for Run {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            status: output.status.code(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }
}

impl Run {
    /// Standard output, of a run that must have succeeded.
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.status, Some(0), "{}", self.stderr);
        self.stdout
    }

    #[track_caller]
    pub fn fails(self, status: i32, message: &str) -> Self {
        assert_eq!(self.status, Some(status), "{}", self.stderr);
        assert!(self.stderr.contains(message), "no {message:?} in {:?}", self.stderr);
        self
    }
}
