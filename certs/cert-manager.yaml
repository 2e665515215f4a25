# A certificate from an issuer of your own. Install the chart with certificates.source=secret,
# and the issuer's CA as certificates.caBundle.
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: portkeeper
  namespace: portkeeper-system
spec:
  dnsNames: [portkeeper.portkeeper-system.svc]
  secretName: portkeeper-tls
  issuerRef: {kind: ClusterIssuer, name: my-issuer}
