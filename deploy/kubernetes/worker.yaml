apiVersion: apps/v1
kind: Deployment
metadata:
  name: worker
spec:
  # No `replicas`, so that applying this does not undo the scaler.
  selector:
    matchLabels: { app: worker }
  template:
    metadata:
      labels: { app: worker }
    spec:
      # Keep this above worker.drain, which is the longest `timeout` plus 5 s.
      terminationGracePeriodSeconds: 45
      containers:
        - name: hookonce
          command: [hookonce-worker]
          env:
            - name: NATS_PASSWORD
              valueFrom: { secretKeyRef: { name: servers, key: NATS_PASSWORD } }
            - name: HOOKONCE__NATS__URL
              value: nats://hookonce:$(NATS_PASSWORD)@nats-0.nats,nats://nats-1.nats,nats://nats-2.nats
            - name: REDIS_PASSWORD
              valueFrom: { secretKeyRef: { name: servers, key: REDIS_PASSWORD } }
            - name: HOOKONCE__REDIS__URL
              value: redis://:$(REDIS_PASSWORD)@redis
          ports:
            - { name: monitor, containerPort: 9091 }
