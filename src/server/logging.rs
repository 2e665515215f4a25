//! One JSON object per line on standard error.

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

pub fn start_logging(level: Level) {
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
        .with(format.log_internal_errors(false).with_writer(std::io::stderr))
        .init();
    std::panic::set_hook(Box::new(|panic| {
        // The message may quote the input.
        tracing::error!(location = panic.location().map(ToString::to_string), "panicked");
    }));
}
