# The defaults. A policy file is laid over this one, which has the same format.
retention: 7d

# The Terraform provider's typed resources, and its kubernetes_manifest.
quietManagers: [HashiCorp, Terraform]

# What deployment tools and balancers add by themselves. A policy's list adds to this one.
hash:
  ignore:
    # Helm, Argo CD, Flux, kubectl's ApplySets, kpt, kapp, Fleet and Rancher
    - app.kubernetes.io/managed-by
    - meta.helm.sh/*
    - argocd.argoproj.io/tracking-id
    - argocd.argoproj.io/installation-id
    - argocd.argoproj.io/instance
    - kustomize.toolkit.fluxcd.io/name
    - kustomize.toolkit.fluxcd.io/namespace
    - helm.toolkit.fluxcd.io/name
    - helm.toolkit.fluxcd.io/namespace
    - applyset.kubernetes.io/part-of
    - config.k8s.io/owning-inventory
    - kapp.k14s.io/*
    - objectset.rio.cattle.io/*
    - field.cattle.io/publicEndpoints
    # MetalLB, kube-vip, DigitalOcean and OpenShift
    - metallb.io/ip-allocated-from-pool
    - metallb.universe.tf/ip-allocated-from-pool
    - kube-vip.io/vipHost
    - kubernetes.digitalocean.com/load-balancer-id
    - service.alpha.openshift.io/serving-cert-signed-by
    - service.beta.openshift.io/serving-cert-signed-by
    # GKE
    - cloud.google.com/neg-status
    - networking.gke.io/target-pool
    - service.kubernetes.io/backend-service
    - service.kubernetes.io/firewall-rule*
    - service.kubernetes.io/healthcheck
    - service.kubernetes.io/tcp-forwarding-rule*
    - service.kubernetes.io/udp-forwarding-rule*

appProtocols:
  - {value: mysql, names: [mysql, mariadb, tcp-mysql], ports: [3306]}
  # Jaeger's HTTP port is also named "query", so the name alone is not enough.
  - value: mysql
    names: [query, query-port]
    when:
      ports: [9030]
      annotations: [app.starrocks.components/hash]
      ownerKinds: [StarRocksCluster, StarRocksWarehouse]
      profiles: [starrocks-fe, starrocks-be, starrocks-cn, starrocks-fe-proxy]

profiles:
  starrocks-fe:
    listeners:
      - {name: http, port: 8030}
      - {name: rpc, port: 9020}
      - {name: query, port: 9030, appProtocol: mysql}
      - {name: edit-log, port: 9010}
  starrocks-be:
    listeners:
      - {name: be, port: 9060}
      - {name: webserver, port: 8040}
      - {name: heartbeat, port: 9050}
      - {name: brpc, port: 8060}
  starrocks-cn:
    listeners:
      - {name: thrift, port: 9060}
      - {name: webserver, port: 8040}
      - {name: heartbeat, port: 9050}
      - {name: brpc, port: 8060}
  starrocks-fe-proxy:
    listeners:
      - {name: http-port, port: 8080}
  qdr:
    listeners:
      - {name: client, port: 5672}
      - {name: inter-router, port: 55672}
      - {name: edge, port: 45672}
    nameByNumber: true
    annotations: &qdr-certificate
      - key: service.alpha.interconnectedcloud.io/serving-cert-secret-name
        value: "{name}-cert"
        whenTrue: portkeeper.io/request-cert
  qdr-external:
    listeners:
      - {name: client, port: 5672}
    nameByNumber: true
    annotations: *qdr-certificate
  qdr-headless:
    listeners:
      - {name: inter-router, port: 55672}
    nameByNumber: true
    annotations: *qdr-certificate
    headless: true
  nifi:
    removeUnderscores: true
  nifi-external:
    removeUnderscores: true
    typedPortsOnly: true
    clientIPAffinity: true
  hazelcast:
    listeners:
      - {name: hazelcast, port: 5701, appProtocol: tcp}
