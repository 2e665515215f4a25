apiVersion: v1
kind: Service
metadata: {name: gateway, namespace: ingress}
spec:
  type: NodePort
  ports: [{name: https, port: 443, nodePort: 30010}]
