# expect: deny node-port-moved
apiVersion: v1
kind: Namespace
metadata: {name: ingress, labels: {example.com/exposure: edge}}
---
apiVersion: v1
kind: Service
metadata: {name: gateway, namespace: ingress}
spec:
  type: NodePort
  ports: [{name: https, port: 443, nodePort: 30011}]
