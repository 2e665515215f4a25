//! Prometheus metrics. Every label value comes from this code, the policy or the name of a namespace with a pool, never from a Service.

use std::borrow::Cow;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use axum::http::StatusCode;
use prometheus_client::encoding::text::{encode_eof, encode_registry};
use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use super::review::Hook;
use crate::admission::Response;
use crate::cluster::reporting::Statistics;
use crate::engine::Finding;
use crate::policy::Policy;

type Labels<const N: usize> = [(&'static str, Cow<'static, str>); N];

pub struct Metrics {
    registry: Registry,
    reviews: Family<Labels<2>, Counter>,
    rejections: Family<Labels<1>, Counter>,
    findings: Family<Labels<3>, Counter>,
    /// By hook.
    durations: [Histogram; 2],
    reloads: Family<Labels<2>, Counter>,
    stale: Family<Labels<1>, Gauge>,
    pub registered: Gauge,
}

impl Metrics {
    pub fn new() -> Self {
        let histograms: Family<Labels<1>, Histogram> =
            Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.000_1, 2.5, 13)));
        let mut metrics = Self {
            registry: Registry::with_prefix("portkeeper"),
            reviews: Family::default(),
            rejections: Family::default(),
            findings: Family::default(),
            durations: [Hook::Mutate, Hook::Validate]
                .map(|hook| histograms.get_or_create_owned(&[("hook", hook.name().into())])),
            reloads: Family::default(),
            stale: Family::default(),
            registered: Gauge::default(),
        };
        // An alert on an increase needs the series to exist before the first failure.
        for (hook, decision) in [Hook::Mutate, Hook::Validate]
            .into_iter()
            .flat_map(|hook| [(hook, "allowed"), (hook, "denied"), (hook, "failed")])
        {
            drop(metrics.reviews.get_or_create(&[("hook", hook.name().into()), ("decision", decision.into())]));
        }
        let registry = &mut metrics.registry;
        registry.register("reviews", "Reviews answered", metrics.reviews.clone());
        registry.register(
            "rejected_requests",
            "Requests refused before they were read as a review",
            metrics.rejections.clone(),
        );
        registry.register("findings", "Findings in reviews", metrics.findings.clone());
        registry.register("review_duration_seconds", "From a review's headers to its answer", histograms);
        registry.register("reloads", "Reloads of changed files", metrics.reloads.clone());
        registry.register(
            "reload_failing",
            "1 while a file is bad and its last good version is in use",
            metrics.stale.clone(),
        );
        registry.register(
            "registered",
            "1 while both webhook configurations exist and have rules",
            metrics.registered.clone(),
        );
        metrics
    }

    pub fn count_review(&self, hook: Hook, response: &Response, duration: Duration) {
        let decision = match &response.status {
            Some(refusal) if refusal.is_overtaken => "overtaken",
            Some(refusal) if refusal.code >= 500 => "failed",
            Some(_) => "denied",
            None if response.patch.is_some() => "patched",
            None => "allowed",
        };
        self.reviews.get_or_create(&[("hook", hook.name().into()), ("decision", decision.into())]).inc();
        self.durations[hook as usize].observe(duration.as_secs_f64());
    }

    pub fn count_findings(&self, hook: Hook, findings: &[Finding]) {
        for same in findings.chunk_by(|a, b| a.rule == b.rule && a.level == b.level) {
            let labels =
                [("hook", hook.name().into()), ("rule", same[0].rule.clone()), ("level", same[0].level.name().into())];
            self.findings.get_or_create(&labels).inc_by(same.len() as u64);
        }
    }

    pub fn count_rejection(&self, status: StatusCode) {
        self.rejections.get_or_create(&[("code", status.as_str().to_owned().into())]).inc();
    }

    pub fn count_reload(&self, file: &'static str, succeeded: bool) {
        self.reloads
            .get_or_create(&[("file", file.into()), ("result", if succeeded { "ok" } else { "failed" }.into())])
            .inc();
        self.stale.get_or_create(&[("file", file.into())]).set((!succeeded).into());
    }

    pub fn render(
        &self,
        policy: &Policy,
        statistics: Option<&Statistics>,
        expiry: Option<SystemTime>,
    ) -> Result<String, std::fmt::Error> {
        let mut current = Registry::with_prefix("portkeeper");
        let expiry =
            expiry.and_then(|time| time.duration_since(UNIX_EPOCH).ok()).map(|time| ([], time.as_secs() as usize));
        gauges(&mut current, "certificate_expiry_timestamp_seconds", "When the served certificate expires", expiry);
        let (all, expired) = (policy.exceptions.list().len(), policy.exceptions.expired_count());
        let exceptions =
            [("active", all - expired), ("expired", expired)].map(|(state, count)| ([("state", state.into())], count));
        gauges(&mut current, "exceptions", "Exceptions in the policy", exceptions);
        if let Some(statistics) = statistics {
            register_statistics(&mut current, statistics);
        }
        let mut text = String::new();
        encode_registry(&mut text, &self.registry)?;
        encode_registry(&mut text, &current)?;
        encode_eof(&mut text).map(|()| text)
    }
}

fn gauges<const N: usize>(
    registry: &mut Registry,
    name: &str,
    help: &str,
    values: impl IntoIterator<Item = (Labels<N>, usize)>,
) {
    if N == 0 {
        for (_, value) in values {
            registry.register(name, help, ConstGauge::new(value as i64));
        }
        return;
    }
    let family = Family::<Labels<N>, Gauge>::default();
    for (labels, value) in values {
        family.get_or_create(&labels).set(value as i64);
    }
    registry.register(name, help, family);
}

fn register_statistics(registry: &mut Registry, statistics: &Statistics) {
    let Statistics { totals, fills, .. } = statistics;
    registry.register(
        "node_ports_restored",
        "Node ports given back to their Service",
        ConstCounter::new(statistics.restored),
    );
    registry.register("node_ports_lost", "Remembered node ports that were gone", ConstCounter::new(statistics.lost));
    registry.register(
        "watch_lag_seconds",
        "For how long the watch of Services has failed to show this replica's own write",
        ConstGauge::new(statistics.lag.as_secs_f64()),
    );
    for (name, help, value) in [
        ("services", "Services in the cluster", statistics.services),
        ("unreadable_records", "NodePortRecords that can't be read", statistics.unreadable_records),
        ("unsaved_records", "NodePortRecords that this replica has yet to write", statistics.unsaved_records),
        ("audit_would_change", "Services that their next write would change", totals.would_change),
        ("audit_stale_hashes", "Services whose hash is not their own", totals.stale_hashes),
        ("audit_ports_outside_pool", "Node ports that are held from before the pools", totals.ports_outside_pool),
        ("audit_drifted_twins", "Services whose twins differ from their last-applied annotation", totals.drifted_twins),
    ] {
        gauges(registry, name, help, [([], value)]);
    }
    let by_rule = totals.by_rule.iter().flat_map(|(rule, levels)| {
        levels.iter().map(|(level, count)| ([("rule", rule.clone().into()), ("level", level.name().into())], *count))
    });
    gauges(registry, "audit_findings", "Findings in stored Services", by_rule);
    let pool = |name: &Option<String>| ("pool", Cow::from(name.clone().unwrap_or_default()));
    let counts = fills.iter().flat_map(|fill| {
        [("held", fill.held), ("reserved", fill.reserved)]
            .map(|(state, count)| ([pool(&fill.pool), ("state", state.into())], count))
    });
    gauges(registry, "node_ports", "Node ports in a pool, or in the whole range where pool is empty", counts);
    let sizes = fills.iter().filter_map(|fill| Some(([pool(&fill.pool)], fill.size? as usize)));
    gauges(registry, "node_port_capacity", "The size of a pool, or of the whole range where pool is empty", sizes);
}
