//! Asks the cluster for what the engine can't know about one write.

use tokio::time::Instant;

use crate::admission::Refusal;
use crate::cluster::Cluster;
use crate::engine::{Draft, Facts, Stage};
use crate::ports::{Answer, Purpose, Request, describe_address_loss};
use crate::service::Endpoint;

#[derive(Default)]
pub struct Gathered {
    pub facts: Facts,
    /// To withdraw if the write is denied.
    pub claim: Option<String>,
}

pub fn is_about_ports(draft: &Draft) -> bool {
    draft.write.stage == Stage::Mutating
        && (draft.lacks_node_ports() || !draft.new_node_ports().is_empty() || draft.is_succeeding())
}

/// What the engine wants to know of the cluster.
pub struct Wants {
    /// Ports or addresses are to be filled in or claimed.
    memory: bool,
    endpoints: Vec<Endpoint>,
}

impl Wants {
    /// `None` for most updates, which the cluster has nothing to say about.
    pub fn of(draft: &Draft) -> Option<Self> {
        let memory = is_about_ports(draft) || !draft.address_wishes().is_empty();
        let endpoints: Vec<_> = draft.service().endpoints().into_iter().map(|(endpoint, _)| endpoint).collect();
        (memory || !endpoints.is_empty()).then_some(Self { memory, endpoints })
    }

    /// Makes no API call for an update that asks for no new port.
    pub async fn gather(
        self,
        cluster: &Cluster,
        draft: &Draft<'_>,
        dry_run: bool,
        deadline: Instant,
    ) -> Result<Gathered, Refusal> {
        let (name, addresses) = (draft.service().name(), &cluster.mirror.addresses);
        let shared = || addresses.rivals(self.endpoints.iter().copied(), &name);
        // A create often replaces a Service that was deleted a moment ago, so a clash is confirmed first.
        let must_be_fresh = draft.write.old.is_none() && shared().next().is_some();
        let mut gathered = Gathered::default();
        if self.memory {
            let request = Request::of(draft, dry_run);
            if must_be_fresh || request.must_be_asked() || cluster.allocator.would_restore(&request) {
                gathered = ask(cluster, request, deadline).await?;
            }
        } else if must_be_fresh {
            let mut request = Request::of(draft, dry_run);
            request.purpose = Purpose::Look;
            ask(cluster, request, deadline).await?;
        }
        // A Service may use or ask for the address without a balancer having given it, and the validator would object.
        let Facts { balancer_addresses, notes, shared_endpoints, .. } = &mut gathered.facts;
        let ports = &draft.service().spec.ports;
        let requested = balancer_addresses.iter().flat_map(|address| ports.iter().map(|port| (*address, port.key())));
        let contested = addresses.rivals(requested, &name).next();
        if let Some(((address, _), rival)) = contested {
            notes.push(describe_address_loss("balancer address", address, &format!("{rival} uses it")));
            balancer_addresses.clear();
        }
        shared_endpoints.extend(shared());
        Ok(gathered)
    }
}

async fn ask(cluster: &Cluster, request: Request, deadline: Instant) -> Result<Gathered, Refusal> {
    let name = request.service.name.clone();
    match cluster.allocator.ask(request, deadline.saturating_duration_since(Instant::now())).await {
        (Answer::Facts(facts), claim) => Ok(Gathered { facts: *facts, claim }),
        (Answer::AlreadyExists, _) => Err(Refusal::already_exists(&name)),
        (Answer::RangeFull(range), _) => Err(Refusal::range_full(range)),
        // The next try wouldn't be reviewed at all.
        (Answer::TryAgain(_), _) if cluster.is_being_uninstalled() => Ok(Gathered::default()),
        (Answer::TryAgain(obstacle), _) => Err(Refusal::try_again(&obstacle)),
    }
}
