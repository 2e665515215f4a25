//! One webhook configuration, and the parts of it that are the replicas' to write.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use kube::Client;
use kube::api::{Patch, PatchParams};
use serde_json::{Value, json};

use super::{NAME, probe};
use crate::cluster::Error;
use crate::cluster::api::Kind;
use crate::service::NAMESPACE_NAME_LABEL;

/// Field managers. The chart looks for the second.
const RULES_MANAGER: &str = "portkeeper";
const BUNDLE_MANAGER: &str = "portkeeper-ca";
/// A CA of the user's, where the chart can't write the `caBundle` because replicas have.
const GIVEN_CA: &str = "portkeeper.io/ca-bundle";
const TURN: &str = "portkeeper.io/turn";

pub struct Configuration {
    client: Client,
    kind: Kind,
    json: Value,
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], |items| items)
}

impl Configuration {
    /// `None` also if it has no webhook.
    pub(super) async fn read(client: &Client, kind: Kind) -> Result<Option<Self>, Error> {
        let json: Option<Value> = kind.all(client).get_opt(NAME).await?.map(|object| object.read()).transpose()?;
        Ok(json.filter(|json| json["webhooks"][0].is_object()).map(|json| Self { client: client.clone(), kind, json }))
    }

    /// The one for Services.
    fn webhook(&self) -> &Value {
        &self.json["webhooks"][0]
    }

    fn annotation(&self, key: &str) -> Option<&str> {
        self.json["metadata"]["annotations"][key].as_str()
    }

    pub fn has_rules(&self) -> bool {
        !items(&self.webhook()["rules"]).is_empty()
    }

    fn has_our_rules(&self) -> bool {
        let managers = items(&self.json["metadata"]["managedFields"]);
        self.has_rules() && managers.iter().any(|entry| entry["manager"] == RULES_MANAGER)
    }

    pub fn ca_bundle(&self) -> String {
        let bundle = BASE64_STANDARD.decode(self.webhook()["clientConfig"]["caBundle"].as_str().unwrap_or_default());
        String::from_utf8_lossy_owned(bundle.unwrap_or_default())
    }

    pub fn given_ca(&self) -> Option<&str> {
        self.annotation(GIVEN_CA)
    }

    pub fn turn(&self) -> Option<&str> {
        self.annotation(TURN)
    }

    pub(super) fn excluded_names(&self) -> impl Iterator<Item = String> {
        let requirements = items(&self.webhook()["namespaceSelector"]["matchExpressions"]).iter();
        let exclusions = requirements.filter(|one| one["key"] == NAMESPACE_NAME_LABEL && one["operator"] == "NotIn");
        exclusions.flat_map(|exclusion| items(&exclusion["values"])).filter_map(Value::as_str).map(str::to_owned)
    }

    pub(super) fn excluded_pattern(&self) -> Option<&str> {
        items(&self.webhook()["matchConditions"]).iter().find_map(|condition| {
            condition["expression"].as_str()?.strip_circumfix("!request.namespace.matches('", "')")
        })
    }

    pub async fn set_ca_bundle(&mut self, bundle: &str) -> Result<(), Error> {
        let bundle = BASE64_STANDARD.encode(bundle);
        self.edit(BUNDLE_MANAGER, json!({}), |webhooks| {
            webhooks.iter_mut().for_each(|webhook| webhook["clientConfig"]["caBundle"] = json!(bundle));
        })
        .await
    }

    pub async fn take_turn(&mut self, turn: &str) -> Result<(), Error> {
        self.edit(RULES_MANAGER, json!({TURN: turn}), |_| {}).await
    }

    pub async fn add_probe(&mut self) -> Result<(), Error> {
        let client_config = &self.webhook()["clientConfig"];
        let is_there = |webhook: &Value| probe::is(webhook) && webhook["clientConfig"] == *client_config;
        if items(&self.json["webhooks"]).iter().any(is_there) {
            return Ok(());
        }
        let probe = probe::webhook(self.kind, client_config);
        self.edit(RULES_MANAGER, json!({}), |webhooks| {
            webhooks.retain(|webhook| !probe::is(webhook));
            webhooks.push(probe);
        })
        .await
    }

    pub async fn call_probe(&self) -> probe::Reach {
        probe::call(&self.client, self.kind).await
    }

    /// In one write, so that an API server that no longer calls the probe has the rules.
    pub async fn replace_probe_with_rules(&mut self) -> Result<(), Error> {
        let rule = json!({
            "apiGroups": [""],
            "apiVersions": ["v1"],
            "operations": ["CREATE", "UPDATE"],
            "resources": ["services"],
            "scope": "Namespaced",
        });
        let has_rules = self.has_rules();
        self.edit(RULES_MANAGER, if self.turn().is_some() { json!({TURN: null}) } else { json!({}) }, |webhooks| {
            if !has_rules {
                webhooks[0]["rules"] = json!([rule]);
            }
            webhooks.retain(|webhook| !probe::is(webhook));
        })
        .await
    }

    pub async fn withdraw_rules(&mut self) -> Result<(), Error> {
        match self.has_our_rules() {
            true => self.edit(RULES_MANAGER, json!({}), |webhooks| webhooks[0]["rules"] = json!([])).await,
            false => Ok(()),
        }
    }

    /// GKE wants to see these in a selector. The chart can't own one, because AKS appends to it.
    pub async fn add_selector(&mut self, own_namespace: &str) -> Result<(), Error> {
        if !self.has_our_rules() || self.webhook()["namespaceSelector"] != json!({}) {
            return Ok(());
        }
        let names = ["kube-system", "kube-node-lease", own_namespace];
        let selector =
            json!({"matchExpressions": [{"key": NAMESPACE_NAME_LABEL, "operator": "NotIn", "values": names}]});
        self.edit(RULES_MANAGER, json!({}), |webhooks| webhooks[0]["namespaceSelector"] = selector).await
    }

    /// Writes what changes, over the version that was read. The manager comes to own nothing else.
    async fn edit(
        &mut self,
        manager: &str,
        annotations: Value,
        change: impl FnOnce(&mut Vec<Value>),
    ) -> Result<(), Error> {
        let mut webhooks = items(&self.json["webhooks"]).to_vec();
        change(&mut webhooks);
        if webhooks == items(&self.json["webhooks"]) && annotations == json!({}) {
            return Ok(());
        }
        let metadata = json!({"resourceVersion": self.json["metadata"]["resourceVersion"], "annotations": annotations});
        let patch = Patch::Merge(json!({"metadata": metadata, "webhooks": webhooks}));
        let params = PatchParams { field_manager: Some(manager.into()), ..PatchParams::default() };
        self.json = self.kind.all(&self.client).patch(NAME, &params, &patch).await?.read()?;
        tracing::info!(kind = self.kind.kind, manager, "updated the webhook configuration");
        Ok(())
    }
}
