//! Seeded Services and edits, drawn from few values so that names and numbers collide often.

use fastrand::Rng;
use serde_json::{Value, json};

use super::services::{With, items, service};

pub struct Generator {
    rng: Rng,
    /// Typed node ports are the four from here.
    pins: i64,
    /// Whether ports may repeat a name or a number.
    sloppy: bool,
}

impl Generator {
    pub fn new(seed: u64, pins: i64, sloppy: bool) -> Self {
        Self { rng: Rng::with_seed(seed), pins, sloppy }
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())].clone()
    }

    fn sometimes(&mut self, value: Value) -> Value {
        if self.rng.u8(..4) == 0 { value } else { Value::Null }
    }

    fn port(&mut self) -> Value {
        let (pin, target) =
            (json!(self.pins + self.rng.i64(0..4)), self.pick(&[json!(8080), json!(3306), json!("web")]));
        let app_protocol = json!(self.pick(&["http", "mysql", "example.com/own"]));
        json!({}).with(json!({
            "name": self.pick(&["web", "http", "dns", "dns-udp", "query", "mysql", "db", "metrics"]),
            "port": self.pick(&[53, 53, 53, 80, 81, 3306, 9030]),
            "protocol": self.pick(&[Value::Null, json!("TCP"), json!("UDP")]),
            "targetPort": self.sometimes(target),
            "nodePort": self.sometimes(pin),
            "appProtocol": self.sometimes(app_protocol),
        }))
    }

    fn with_new_type(&mut self, service: Value) -> Value {
        let spec = self.pick(&[
            json!({"type": "ClusterIP"}),
            json!({"type": "ClusterIP", "externalIPs": ["192.0.2.1"]}),
            json!({"type": "NodePort"}),
            json!({"type": "NodePort", "sessionAffinity": "ClientIP"}),
            json!({"type": "NodePort", "externalTrafficPolicy": "Local"}),
            json!({"type": "LoadBalancer"}),
            json!({"type": "LoadBalancer", "externalTrafficPolicy": "Local"}),
            json!({"type": "LoadBalancer", "allocateLoadBalancerNodePorts": false}),
            json!({"type": "ExternalName", "externalName": "db.example.test"}),
        ]);
        let kept = json!({"ports": service["spec"]["ports"], "selector": service["spec"]["selector"]});
        service.with(json!({"spec": null})).with(json!({"spec": kept.with(spec)}))
    }

    pub fn service(&mut self, name: &str) -> Value {
        let mut service = self.with_new_type(service(name, "ClusterIP", ""));
        if service["spec"]["type"] == "ClusterIP" && self.rng.bool() {
            service["spec"]["clusterIP"] = json!("None");
        }
        let ports = (0..self.rng.usize(1..5)).map(|_| self.port()).collect();
        self.with_ports(service, ports)
    }

    pub fn edit(&mut self, mut service: Value) -> Value {
        let mut ports = items(&service["spec"]["ports"]).to_vec();
        for _ in 0..self.rng.usize(1..3) {
            let (index, fresh) = (self.rng.usize(..ports.len()), self.port());
            match self.rng.u8(..9) {
                0 | 1 => ports.insert(self.rng.usize(..=ports.len()), fresh),
                2 if ports.len() > 1 => drop(ports.remove(index)),
                3 => self.rng.shuffle(&mut ports),
                4 => service = self.with_new_type(service),
                5 => service = service.annotated("example.com/note", self.pick(&["é\u{1}\"<&>", "", "\u{1f600}\\"])),
                6 => service = service.labelled("tier", self.pick(&["a", "b"])),
                _ => {
                    let field = self.pick(&["name", "port", "protocol", "targetPort", "nodePort", "appProtocol"]);
                    ports[index] = ports[index].take().with(json!({field: fresh[field]}));
                }
            }
        }
        self.with_ports(service, ports)
    }

    fn with_ports(&mut self, mut service: Value, mut ports: Vec<Value>) -> Value {
        if !(self.sloppy && self.rng.u8(..5) == 0) {
            let mut seen = std::collections::HashSet::new();
            let key = |port: &Value| format!("{}{}", port["port"], port["protocol"] == "UDP");
            ports.retain(|port| seen.insert(port["name"].to_string()) && seen.insert(key(port)));
            let takes_pins = ["NodePort", "LoadBalancer"].iter().any(|name| service["spec"]["type"] == *name);
            for port in &mut ports {
                let keeps_pin = takes_pins && seen.insert(format!("pin {}", port["nodePort"]));
                let is_misfit = port["protocol"] == "UDP" && port["appProtocol"] == "mysql";
                port.as_object_mut()
                    .unwrap()
                    .retain(|field, _| (field != "nodePort" || keeps_pin) && (field != "appProtocol" || !is_misfit));
            }
        }
        service["spec"]["ports"] = ports.into();
        service
    }
}
