//! Rules on the requested profile.

use foldhash::HashSet;

use super::{Report, Subject, annotation_path, port_path};
use crate::engine::protocols;
use crate::policy::Rule;
use crate::text::quoted;

pub fn layout(subject: &Subject, report: &mut Report) {
    let requested = match subject.profile {
        Ok(Some(requested)) => requested,
        Ok(None) => return,
        Err(bad) => return report.add(Rule::ProfileRequest, annotation_path(bad.annotation), &bad.problem, &bad.fix),
    };
    let fix = "change the port, or portkeeper.io/listeners";
    let mut accounted_for = HashSet::default();
    for (index, port) in subject.ports() {
        let (named, reached) = (requested.listener_named(port), requested.listener_behind(port));
        accounted_for.extend(named.into_iter().chain(reached).map(|listener| listener.key()));
        if let Some(listener) = named
            && reached.is_none_or(|reached| reached.key() != listener.key() || reached.protocol != port.transport())
        {
            let problem = format!(
                "{} targets {}/{}, but its listener is {}",
                quoted(&port.name),
                port.target,
                port.transport().name(),
                listener.key(),
            );
            let fix = format!("type targetPort: {}, or change portkeeper.io/listeners", listener.key().port);
            report.add(Rule::ProfileLayout, port_path(index, "targetPort"), problem, fix);
        }
        if named.is_none() && requested.profile.typed_ports_only {
            report.add(
                Rule::ProfileLayout,
                port_path(index, "name"),
                format!("no listener is named {}", quoted(&port.name)),
                fix,
            );
        }
        if let Some((typed, expected)) =
            port.app_protocol.as_deref().zip(reached.and_then(|listener| listener.app_protocol.as_deref()))
            && protocols::conflict(typed, expected)
        {
            let problem = format!("{} is marked {typed}, but its listener speaks {expected}", port.key());
            report.add(Rule::ProfileLayout, port_path(index, "appProtocol"), problem, "remove the appProtocol");
        }
    }
    let is_expected = !requested.profile.typed_ports_only;
    for listener in
        requested.listeners.iter().filter(|listener| is_expected && !accounted_for.contains(&listener.key()))
    {
        let cause = if subject.is_quiet {
            "none is added for a quiet manager".into()
        } else {
            format!("{} is in use", listener.key())
        };
        let problem = format!("no port reaches listener {}, and {cause}", listener.name);
        report.add(Rule::ProfileLayout, "spec.ports", problem, "add a port with that targetPort");
    }
}
