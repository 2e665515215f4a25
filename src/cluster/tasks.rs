//! Background work that must go on for as long as the replica does.

use tokio::task::JoinSet;

#[derive(Default)]
pub struct Tasks(JoinSet<&'static str>);

impl Tasks {
    pub fn spawn(&mut self, name: &'static str, task: impl Future<Output = ()> + Send + 'static) {
        self.0.spawn(async move {
            task.await;
            name
        });
    }

    /// Waits for a task to end, and says which.
    pub async fn failure(&mut self) -> String {
        match self.0.join_next().await {
            Some(Ok(name)) => format!("the task for {name} ended"),
            Some(Err(error)) => error.to_string(),
            None => std::future::pending().await,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_task_that_ends_or_panics_is_a_failure() {
        let mut tasks = Tasks::default();
        tasks.spawn("lasting", std::future::pending());
        tasks.spawn("brief", async {});
        assert_eq!(tasks.failure().await, "the task for brief ended");
        tasks.spawn("faulty", async { panic!("on purpose") });
        assert!(tasks.failure().await.contains("on purpose"));
    }
}
