//! Programs that run to their end, and servers that run until they are dropped.

use std::collections::HashMap;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use serde_json::Value;
use tempfile::NamedTempFile;

/// The binary under test. Examples aren't told where it is, but lie next to it.
pub fn portkeeper() -> Command {
    let beside_examples = || std::env::current_exe().unwrap().parent().unwrap().with_file_name("portkeeper");
    let mut command = Command::new(option_env!("CARGO_BIN_EXE_portkeeper").map_or_else(beside_examples, PathBuf::from));
    command.current_dir(super::project("")).env_remove("KUBERNETES_SERVICE_HOST");
    command
}

/// Release 0.1.0, which `scripts/released` builds.
pub fn released_portkeeper() -> Command {
    let program =
        std::env::var_os("RELEASED_PORTKEEPER").expect("RELEASED_PORTKEEPER is set by scripts/test and scripts/bench");
    let mut command = Command::new(program);
    command.env_remove("KUBERNETES_SERVICE_HOST");
    command
}

#[derive(Debug)]
pub struct Run {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

pub fn run(command: &mut Command, input: impl AsRef<[u8]>) -> Run {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(input.as_ref()).unwrap();
    let output = command.stdin(file.reopen().unwrap()).output().unwrap_or_else(|error| missing(command, &error));
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    Run { code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
}

fn missing(command: &Command, error: &std::io::Error) -> ! {
    panic!("can't start {:?}: {error}; scripts/test fetches what the tests need", command.get_program())
}

impl Run {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "stdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        self.exits(0)
    }

    #[track_caller]
    pub fn says(self, part: &str) -> Self {
        super::assert_contains(&format!("{}{}", self.stdout, self.stderr), part);
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }
}

pub struct Daemon {
    child: Child,
    log: NamedTempFile,
}

impl Daemon {
    pub fn start(command: &mut Command) -> Self {
        let log = NamedTempFile::new().unwrap();
        let output = || log.as_file().try_clone().unwrap();
        let child = command
            .stdin(Stdio::null())
            .stdout(output())
            .stderr(output())
            .spawn()
            .unwrap_or_else(|error| missing(command, &error));
        Self { child, log }
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy_owned(std::fs::read(self.log.path()).unwrap())
    }

    #[track_caller]
    pub fn assert_running(&mut self) {
        assert!(self.child.try_wait().unwrap().is_none(), "exited:\n{}", self.log());
    }

    pub fn signal(&self, name: &str) {
        run(Command::new("sh").args(["-c", &format!("kill -{name} {}", self.child.id())]), "").ok();
    }

    pub fn wait(&mut self) -> Option<i32> {
        self.child.wait().unwrap().code()
    }

    pub fn kill(&mut self) {
        let _ = self.child.kill();
        self.wait();
    }

    /// A line of Linux's process status, such as `VmRSS` or its peak `VmHWM`, in MiB.
    pub fn memory(&self, field: &str) -> f64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        let line = status.lines().find(|line| line.starts_with(field)).unwrap();
        line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() / 1024.0
    }

    /// CPU time during `job`, by Linux's scheduler. A thread that ends takes its total along, so each counts apart.
    pub fn cpu_during<T>(&self, job: impl FnOnce() -> T) -> (Duration, T) {
        let (before, result) = (self.cpu_by_thread(), job());
        let used = self.cpu_by_thread().into_iter().map(|(thread, total)| total - before.get(&thread).unwrap_or(&0));
        (Duration::from_nanos(used.sum()), result)
    }

    fn cpu_by_thread(&self) -> HashMap<PathBuf, u64> {
        let threads = std::fs::read_dir(format!("/proc/{}/task", self.child.id())).unwrap();
        let nanoseconds = |thread: std::io::Result<std::fs::DirEntry>| {
            let folder = thread.ok()?.path();
            let line = std::fs::read_to_string(folder.join("schedstat")).ok()?;
            Some((folder, line.split(' ').next().unwrap().parse().unwrap()))
        };
        threads.filter_map(nanoseconds).collect()
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.kill();
    }
}

/// A free port below the ephemeral ones, which an outgoing connection could take meanwhile.
pub fn free_port() -> u16 {
    std::iter::repeat_with(|| fastrand::u16(10_000..30_000))
        .find(|port| std::net::TcpListener::bind(("127.0.0.1", *port)).is_ok())
        .unwrap()
}
