# stock 1.34.3 create: REJECTED
# expect: deny port-range
apiVersion: v1
kind: Service
metadata:
  name: target-quoted-number
spec:
  type: ClusterIP
  selector:
    app: demo
  ports:
  - name: a
    port: 80
    targetPort: '8080'
