//! Runs a program so that it always comes back and leaves nothing behind.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::sleep;
use std::time::{Duration, Instant};

use rustix::process::{
    Pid, Signal, WaitOptions, getpid, kill_process, kill_process_group, test_kill_process_group, waitpgid, waitpid,
};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use super::environment::LIBRARY_PATH;

const POLL: Duration = Duration::from_millis(5);
/// GitHub kills a cancelled step after about seven seconds, and the reports are still to be written.
const GRACE_WHEN_CANCELLED: Duration = Duration::from_secs(4);
/// A process that is stuck in a driver cannot be killed, and must not hold up the reports.
const LONGEST_CLEAN_UP: Duration = Duration::from_secs(1);

/// Whether the user has asked the gate to stop.
#[derive(Clone, Default)]
pub struct Cancellation(Arc<AtomicBool>);

impl Cancellation {
    pub fn on_signals() -> io::Result<Self> {
        let cancellation = Self::default();
        for signal in [SIGINT, SIGTERM].into_iter().chain((!is_under_nohup()).then_some(SIGHUP)) {
            signal_hook::flag::register(signal, Arc::clone(&cancellation.0))?;
        }
        Ok(cancellation)
    }

    pub fn is_asked(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

fn is_under_nohup() -> bool {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored = status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    ignored.is_some_and(|mask| mask & (1 << (SIGHUP - 1)) != 0)
}

pub enum Ending {
    Exited(ExitStatus),
    TimedOut,
    Cancelled,
}

pub struct Watch<'a> {
    pub timeout: Duration,
    /// How long the program has to stop its ranks after SIGTERM.
    pub grace: Duration,
    pub cancellation: &'a Cancellation,
}

/// Output goes straight to `log`, so that it is kept whatever happens and no pipe can block.
pub fn run(command: &mut Command, log: &File, watch: &Watch) -> io::Result<Ending> {
    // Ranks leave their launcher's group and session. As a subreaper, the gate stays their ancestor.
    #[cfg(target_os = "linux")]
    rustix::process::set_child_subreaper(Some(getpid()))?;
    // After `exec nccl-gate`, the shell's `tee` and other jobs are the gate's children too.
    let bystanders: Vec<Pid> = children().collect();
    // In a group of its own, the launcher gets no Ctrl-C from the terminal, which srun would only answer with a status.
    let mut child =
        command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log.try_clone()?).process_group(0).spawn()?;
    let started = Instant::now();
    let ending = loop {
        match child.try_wait()? {
            Some(status) => break Ending::Exited(status),
            None if watch.cancellation.is_asked() => break Ending::Cancelled,
            None if started.elapsed() >= watch.timeout => break Ending::TimedOut,
            None => sleep(POLL),
        }
    };
    if !matches!(ending, Ending::Exited(_)) {
        stop(&child, watch);
    }
    kill_descendants(&bystanders);
    Ok(ending)
}

/// Only the launcher can stop ranks on other hosts, so it is asked first. A wrapper script may die at once, so
/// the wait is for the whole group.
fn stop(child: &Child, watch: &Watch) {
    let group = Pid::from_child(child);
    // An error means that the group is gone already.
    let _ = kill_process_group(group, Signal::TERM);
    let mut deadline = Instant::now() + watch.grace;
    while test_kill_process_group(group).is_ok() {
        let _ = waitpgid(group, WaitOptions::NOHANG);
        if watch.cancellation.is_asked() {
            deadline = deadline.min(Instant::now() + GRACE_WHEN_CANCELLED);
        }
        if Instant::now() >= deadline {
            let _ = kill_process_group(group, Signal::KILL);
            return;
        }
        sleep(POLL);
    }
}

/// Kills the gate's children until there are none. Each death hands it the next generation.
fn kill_descendants(bystanders: &[Pid]) {
    let started = Instant::now();
    while started.elapsed() < LONGEST_CLEAN_UP {
        let left: Vec<Pid> = children().filter(|child| !bystanders.contains(child)).collect();
        if left.is_empty() {
            return;
        }
        for child in left {
            let _ = kill_process(child, Signal::KILL).and_then(|()| waitpid(Some(child), WaitOptions::NOHANG));
        }
        sleep(POLL);
    }
}

fn children() -> impl Iterator<Item = Pid> {
    let child = |entry: fs::DirEntry| {
        let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
        let stat = fs::read(entry.path().join("stat")).ok()?;
        // After the name in brackets come the state and the parent.
        let parent =
            str::from_utf8(stat.rsplit(|&b| b == b')').next()?).ok()?.split_whitespace().nth(1)?.parse().ok()?;
        (Pid::from_raw(parent) == Some(getpid())).then_some(pid)
    };
    fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(child)
}

/// What a program prints for one argument, such as `-h`.
pub fn ask(program: impl AsRef<OsStr>, argument: &str, library_path: Option<String>) -> Option<String> {
    const MOST_BYTES: u64 = 1 << 16;
    let (mut output, mut text) = (tempfile::tempfile().ok()?, String::new());
    let watch =
        Watch { timeout: Duration::from_secs(10), grace: Duration::ZERO, cancellation: &Cancellation::default() };
    run(Command::new(program).arg(argument).envs(library_path.map(|path| (LIBRARY_PATH, path))), &output, &watch)
        .ok()?;
    output.rewind().and_then(|()| output.take(MOST_BYTES).read_to_string(&mut text)).ok().map(|_| text)
}
