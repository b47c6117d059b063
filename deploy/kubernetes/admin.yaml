apiVersion: apps/v1
kind: Deployment
metadata:
  name: admin
spec:
  selector:
    matchLabels: { app: admin }
  template:
    metadata:
      labels: { app: admin }
    spec:
      containers:
        - name: hookonce
          command: [hookonce, admin]
          env:
            - name: NATS_PASSWORD
              valueFrom: { secretKeyRef: { name: servers, key: NATS_PASSWORD } }
            - name: HOOKONCE__NATS__URL
              value: nats://hookonce:$(NATS_PASSWORD)@nats-0.nats,nats://nats-1.nats,nats://nats-2.nats
            - name: REDIS_PASSWORD
              valueFrom: { secretKeyRef: { name: servers, key: REDIS_PASSWORD } }
            - name: HOOKONCE__REDIS__URL
              value: redis://:$(REDIS_PASSWORD)@redis
            # A file, so that the token rotates without a restart.
            - name: HOOKONCE__ADMIN__TOKEN__FILE
              value: /run/hookonce/admin/token
          ports:
            - { name: monitor, containerPort: 8081 }
          volumeMounts:
            - { name: token, mountPath: /run/hookonce/admin, readOnly: true }
      volumes:
        - name: token
          secret:
            secretName: servers
            items: [{ key: ADMIN_TOKEN, path: token }]
---
apiVersion: v1
kind: Service
metadata:
  name: admin
spec:
  selector: { app: admin }
  ports:
    - { name: http, port: 8081 }
