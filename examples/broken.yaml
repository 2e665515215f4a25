# Kubernetes admits this Service.
apiVersion: v1
kind: Service
metadata:
  name: db
spec:
  selector: {app: db}
  ports:
    - {name: sql, port: 3306}
    - {name: query, port: 9030, protocol: UDP, appProtocol: mysql}
    - {name: replica, port: 3307, appProtocol: msyql}
