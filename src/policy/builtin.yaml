# The defaults. A policy file is laid over this one, which has the same format.
retention: 7d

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
