//! Finds the cluster and its credentials.

use std::path::Path;
use std::time::Duration;

use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};

use super::Error;

const SERVICE_ACCOUNT_TOKEN: &str = "/var/run/secrets/kubernetes.io/serviceaccount/token";

pub fn is_in_pod() -> bool {
    std::env::var_os("KUBERNETES_SERVICE_HOST").is_some() && Path::new(SERVICE_ACCOUNT_TOKEN).exists()
}

/// Where the credentials come from.
pub enum Access<'a> {
    Pod,
    /// The given file, or else the places that kubectl looks in.
    Kubeconfig {
        path: Option<&'a Path>,
        context: Option<&'a str>,
    },
}

pub async fn connect(access: Access<'_>) -> Result<Client, Error> {
    let failed = |error: &dyn std::fmt::Display| Error::Config(error.to_string());
    let mut config = match access {
        Access::Pod => Config::incluster().map_err(|error| failed(&error))?,
        Access::Kubeconfig { path: None, context: None } => Config::infer().await.map_err(|error| failed(&error))?,
        Access::Kubeconfig { path, context } => {
            let file = path.map_or_else(Kubeconfig::read, Kubeconfig::read_from).map_err(|error| failed(&error))?;
            let options = KubeConfigOptions { context: context.map(str::to_owned), ..Default::default() };
            Config::from_custom_kubeconfig(file, &options).await.map_err(|error| failed(&error))?
        }
    };
    config.connect_timeout = Some(Duration::from_secs(5));
    // Longer than a watch lasts, so that only a dead connection reaches it.
    config.read_timeout = Some(Duration::from_secs(70));
    Ok(Client::try_from(config)?)
}
