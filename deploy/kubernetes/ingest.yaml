apiVersion: apps/v1
kind: Deployment
metadata:
  name: ingest
spec:
  replicas: 2
  selector:
    matchLabels: { app: ingest }
  template:
    metadata:
      labels: { app: ingest }
    spec:
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app: ingest }
      containers:
        - name: hookonce
          command: [hookonce-ingest]
          env:
            - name: NATS_PASSWORD
              valueFrom: { secretKeyRef: { name: servers, key: NATS_PASSWORD } }
            - name: HOOKONCE__NATS__URL
              value: nats://hookonce:$(NATS_PASSWORD)@nats-0.nats,nats://nats-1.nats,nats://nats-2.nats
          ports:
            - { name: http, containerPort: 8080 }
            - { name: monitor, containerPort: 9090 }
          # Keeps answering until the Service has stopped sending here.
          lifecycle:
            preStop:
              sleep: { seconds: 5 }
---
apiVersion: v1
kind: Service
metadata:
  name: ingest
spec:
  selector: { app: ingest }
  ports:
    - { name: http, port: 8080 }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: ingest
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app: ingest }
