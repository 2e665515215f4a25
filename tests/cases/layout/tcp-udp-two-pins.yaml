# stock 1.34.3 create: SILENT
# expect: pass
apiVersion: v1
kind: Service
metadata:
  name: tcp-udp-two-pins
spec:
  type: NodePort
  selector:
    app: demo
  ports:
  - name: dns-tcp
    port: 53
    nodePort: 30006
  - name: dns-udp
    port: 53
    protocol: UDP
    nodePort: 30007
