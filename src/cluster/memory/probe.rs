//! Asks the API server what it doesn't publish: its range, and whether it has freed a port or a cluster IP.
//! It allocates those before it validates the rest, so an invalid create tells both.

use std::net::IpAddr;

use kube::api::PostParams;
use kube::{Api, Client};
use serde_json::json;
use tokio::time::timeout;

use crate::cluster::api::{Error, Object, SERVICES, in_time};
use crate::ports::timing::PROBE_TIMEOUT;
use crate::ports::{Key, Verdict};
use crate::service::Span;

/// Not a DNS label, so never stored.
const NAME: &str = "portkeeper.probe";

pub struct Prober(Api<Object>);

impl Prober {
    pub fn new(client: &Client, namespace: &str) -> Self {
        Self(SERVICES.within(client, namespace))
    }

    pub async fn range(&self) -> Result<Span, Error> {
        // No range reaches this port.
        match in_time(async { Ok(self.probe(&[Key::Port(65_536)], false).await) }).await? {
            Verdict::OutsideOf(range) => Ok(range),
            Verdict::Failed(error) => Err(Error::Other(format!("can't ask for the range of node ports: {error}"))),
            verdict => Err(Error::Other(format!("can't ask for the range of node ports: {verdict:?}"))),
        }
    }

    /// Unless it is a dry run, the ports are allocated for a moment, so they must be claimed.
    pub async fn probe(&self, keys: &[Key], dry_run: bool) -> Verdict {
        let ports: Vec<i32> = keys.iter().filter_map(|key| key.port()).collect();
        let addresses: Vec<IpAddr> = keys.iter().filter_map(|key| key.cluster_ip()).collect();
        let port =
            |(port, number): (&i32, u32)| json!({"name": format!("p{number}"), "port": number, "nodePort": port});
        // Headless is invalid here too, and spares allocating an address.
        let mut spec = json!({"type": "NodePort", "clusterIP": "None", "ports": ports.iter().zip(1..).map(port).collect::<Vec<_>>()});
        if let Some(first) = addresses.first() {
            spec["ipFamilyPolicy"] = json!(if addresses.len() > 1 { "RequireDualStack" } else { "SingleStack" });
            (spec["clusterIP"], spec["clusterIPs"]) = (json!(first), json!(addresses));
        }
        let create = async {
            let manifest = Object::new(&SERVICES.manifest(json!({"metadata": {"name": NAME}, "spec": spec})))?;
            Ok(self.0.create(&PostParams { dry_run, field_manager: None }, &manifest).await?)
        };
        match timeout(PROBE_TIMEOUT, create).await.unwrap_or(Err(Error::Timeout)) {
            Ok(_) => Verdict::Failed("the API server stored an invalid Service".into()),
            Err(error) => verdict(&error, &ports, &addresses).unwrap_or_else(|| Verdict::Failed(error.to_string())),
        }
    }
}

fn verdict(error: &Error, ports: &[i32], addresses: &[IpAddr]) -> Option<Verdict> {
    let Error::Api(error) = error else { return None };
    let kube::Error::Api(status) = &**error else { return None };
    status.details.as_ref().filter(|details| details.kind == "Service")?.causes.iter().find_map(|cause| {
        if let Some((_, range)) = cause.message.split_once("The range of valid ports is ") {
            Span::try_from(range.to_owned()).ok().map(Verdict::OutsideOf)
        } else if cause.message.ends_with("provided port is already allocated") {
            let index: usize = cause.field.strip_circumfix("spec.ports[", "].nodePort")?.parse().ok()?;
            ports.get(index).map(|port| Verdict::Allocated(Key::Port(*port)))
        } else if let Some(last) = addresses.last()
            && ["spec.clusterIP", "spec.ipFamil"].iter().any(|field| cause.field.starts_with(field))
        {
            // An error that names no address is about a family that the cluster lacks, and it has the first.
            let named = addresses.iter().find(|address| cause.message.contains(&format!("allocate IP {address}:")));
            let key = Key::ClusterIp(*named.unwrap_or(last));
            Some(if cause.message.contains("already allocated") {
                Verdict::Allocated(key)
            } else {
                Verdict::Invalid(key)
            })
        } else {
            (cause.field == "metadata.name").then_some(Verdict::Free)
        }
    })
}
