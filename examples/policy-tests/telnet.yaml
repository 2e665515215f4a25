# expect: deny no-telnet
apiVersion: v1
kind: Namespace
metadata: {name: shop}
---
apiVersion: v1
kind: Service
metadata: {name: console, namespace: shop}
spec:
  ports: [{port: 23}]
