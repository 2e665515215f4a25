//! One JSON object per line on standard error.

use std::io::Write;
use std::sync::{Condvar, Mutex};
use std::time::Duration;

use tracing::{Level, Metadata};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::MakeWriter;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

use crate::sync::lock;

/// A system call for each line would be a fifth of a review's cost. So is waking a thread, as `tracing-appender` does.
const BATCH: Duration = Duration::from_millis(10);
/// Beyond it, whoever logs waits for the reader, and no line is lost.
const MAX_BATCH_BYTES: usize = 256 << 10;

static LINES: Mutex<Vec<u8>> = Mutex::new(Vec::new());
static FIRST_LINE: Condvar = Condvar::new();

fn write_out(lines: &mut Vec<u8>) {
    let _ = std::io::stderr().write_all(lines);
    lines.clear();
}

#[derive(Clone, Copy)]
struct Batched {
    /// The process may be about to end.
    is_urgent: bool,
}

impl MakeWriter<'_> for Batched {
    type Writer = Self;

    fn make_writer(&self) -> Self {
        *self
    }

    fn make_writer_for(&self, event: &Metadata) -> Self {
        Self { is_urgent: *event.level() <= Level::WARN }
    }
}

impl Write for Batched {
    fn write(&mut self, line: &[u8]) -> std::io::Result<usize> {
        let mut lines = lock(&LINES);
        if lines.is_empty() {
            FIRST_LINE.notify_one();
        }
        lines.extend_from_slice(line);
        if self.is_urgent || lines.len() > MAX_BATCH_BYTES {
            write_out(&mut lines);
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

/// Writes the last lines when it is dropped.
pub struct Log(());

impl Drop for Log {
    fn drop(&mut self) {
        write_out(&mut lock(&LINES));
    }
}

pub fn start_logging(level: Level) -> std::io::Result<Log> {
    std::thread::Builder::new().name("log".into()).spawn(|| {
        loop {
            drop(FIRST_LINE.wait_while(lock(&LINES), |lines| lines.is_empty()));
            std::thread::sleep(BATCH);
            write_out(&mut lock(&LINES));
        }
    })?;
    // Libraries stay silent: kube logs the body of a response it can't parse, which may be a Secret.
    let filter = Targets::new().with_target("portkeeper", level);
    let format = tracing_subscriber::fmt::layer()
        .json()
        .flatten_event(true)
        .with_target(false)
        .with_current_span(false)
        .with_span_list(false);
    tracing_subscriber::registry()
        .with(filter)
        .with(format.log_internal_errors(false).with_writer(Batched { is_urgent: true }))
        .init();
    std::panic::set_hook(Box::new(|panic| {
        // The message may quote the input.
        tracing::error!(location = panic.location().map(ToString::to_string), "panicked");
    }));
    Ok(Log(()))
}
