# yaml-language-server: $schema=../docs/policy.schema.json
nodePortRange: 30000-32767
retention: 30d
allowedExternalIPs: [192.0.2.0/24]
allowedTypes: [ClusterIP, ExternalName]
rules:
  address-conflict: deny
  annotation-port: deny
  database-exposed: deny
  external-ips: deny
  load-balancer-ip: deny
  node-port-moved: deny
  node-port-reserved: deny
  service-type-allowed: deny
  target-protocol-conflict: deny
scopes:
  - name: edge
    match:
      namespaceSelector: {matchLabels: {example.com/exposure: edge}}
    allowedTypes: [ClusterIP, ExternalName, NodePort, LoadBalancer]
    nodePortPool: 30010-30059
  - name: sandboxes
    match: {namespaceRegex: ^sandbox-}
    mode: warn
    retention: 1h
customRules:
  - id: no-telnet
    expression: "!has(object.spec.ports) || object.spec.ports.all(p, p.port != 23)"
    message: telnet is not allowed
