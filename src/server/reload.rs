//! Follows files as they change. Polling their content also sees a ConfigMap's symlink swap.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::{Server, check_policy};
use crate::document::Source;
use crate::policy::Policy;

const POLL: Duration = Duration::from_millis(500);

/// Calls `load` whenever the files have changed from `initial`. After a failure the last good version stays.
pub async fn follow(
    server: Arc<Server>,
    what: &'static str,
    paths: Vec<PathBuf>,
    initial: Vec<Source>,
    load: impl Fn(&[Source]) -> anyhow::Result<()>,
) {
    // A pipe reads as empty the second time.
    if !paths.iter().all(|path| path.is_file()) {
        return std::future::pending().await;
    }
    let mut handled = Ok(initial);
    let mut previous = handled.clone();
    loop {
        tokio::time::sleep(POLL).await;
        let current: Result<Vec<Source>, String> =
            paths.iter().map(|path| Source::open(path).map_err(|error| error.to_string())).collect();
        // Seen twice, it is not a file in the middle of being written.
        if current == previous && current != handled {
            let result = current.as_deref().map_err(|error| anyhow::anyhow!("{error}")).and_then(&load);
            server.metrics.count_reload(what, result.is_ok());
            match result {
                Ok(()) => tracing::info!(file = what, "reloaded"),
                Err(error) => tracing::error!(
                    file = what,
                    error = format!("{error:#}"),
                    "reload failed; keeping the last good version"
                ),
            }
            handled = current.clone();
        }
        previous = current;
    }
}

pub async fn policy(server: Arc<Server>, path: PathBuf, initial: Source) {
    let load = |sources: &[Source]| {
        server.policy.store(Arc::new(check_policy(Policy::parse(&sources[0])?, server.cluster.is_some())?));
        server.cluster.iter().for_each(|cluster| cluster.mirror.judge_again());
        Ok(())
    };
    follow(server.clone(), "policy", vec![path], vec![initial], load).await;
}
