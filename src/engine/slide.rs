//! Repairs what Terraform does when ports change places: it resends each computed nodePort and
//! targetPort by its position in the list, so they slide onto other ports.

use super::authorship::{Operation, sender_of};
use super::matching::pair_all;
use super::{Write, Writer};
use crate::policy::Settings;
use crate::service::{Port, Target};

pub struct Slide {
    /// The first port that was sent another's value.
    pub index: usize,
    /// `kubernetes_manifest` applies, and fails when the result isn't what it planned.
    pub is_applied: bool,
}

fn has_default_target(port: &Port) -> bool {
    port.target == Target::Number(port.port)
}

/// Gives each port its own values back, if a quiet manager has made them slide.
pub fn repair<'a>(ports: &mut [Port<'a>], write: &Write<'a>, settings: &Settings) -> Option<Slide> {
    // The typed resources name no manager in their requests, so for them only managedFields tell.
    if matches!(write.writer, Writer::Manager(name) if !settings.quiet_managers.iter().any(|quiet| quiet == name)) {
        return None;
    }
    let old = &write.old?.spec.ports;
    let sources = pair_all(ports, old);
    let mut heirs = vec![None; old.len()];
    for (index, source) in sources.iter().enumerate() {
        if let Some(source) = source {
            heirs[*source] = Some(index);
        }
    }
    let has_places_port = |index: usize| old.get(index).is_some_and(|was| was.node_port == ports[index].node_port);

    let (mut node_ports, mut targets, mut doubtful_targets, mut are_targets_typed) =
        (Vec::new(), Vec::new(), Vec::new(), false);
    for (index, (port, was)) in ports.iter().zip(old).enumerate() {
        if sources[index] == Some(index) || port.key() == was.key() {
            continue;
        }
        let has_its_node_port = was.node_port != 0 && port.node_port == was.node_port;
        match (sources[index].map(|source| &old[source]), heirs[index]) {
            // A port that has moved here.
            (Some(own), _) => {
                node_ports.extend((has_its_node_port && own.node_port != was.node_port).then_some(index));
                let own_target = if has_default_target(own) { Target::Number(port.port) } else { own.target.clone() };
                if port.target == was.target && port.target != own_target && port.target != own.target {
                    targets.push((index, own_target));
                }
                are_targets_typed |= port.target != was.target;
            }
            // A new port, in the place of one that lives on. If that was given a new number, this one took over.
            (None, Some(heir)) => {
                let is_still_wanted = [0, was.node_port].contains(&ports[heir].node_port) || has_places_port(heir);
                node_ports.extend((has_its_node_port && is_still_wanted).then_some(index));
                if port.target == was.target && has_default_target(was) && !has_default_target(port) {
                    doubtful_targets.push((index, Target::Number(port.port)));
                }
            }
            (None, None) => {}
        }
    }
    // A new port may well be typed to reach the same target, so that alone is no slide.
    let index = node_ports.iter().copied().chain(targets.iter().map(|(index, _)| *index)).min()?;
    let operation = sender_of(write.service, &ports[index], &settings.quiet_managers)?;
    node_ports.into_iter().for_each(|index| ports[index].node_port = 0);
    let doubtful_targets = doubtful_targets.into_iter().filter(|_| !are_targets_typed);
    targets.into_iter().chain(doubtful_targets).for_each(|(index, target)| ports[index].target = target);
    Some(Slide { index, is_applied: operation == Operation::Apply })
}
