# stock 1.34.3 create: SILENT
# expect: pass
apiVersion: v1
kind: Service
metadata:
  name: lb-no-nodeports-but-pinned
spec:
  type: LoadBalancer
  selector:
    app: demo
  ports:
  - name: a
    port: 80
    nodePort: 30009
  - name: b
    port: 81
  allocateLoadBalancerNodePorts: false
