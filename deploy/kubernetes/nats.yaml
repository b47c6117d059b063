apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: nats
spec:
  replicas: 3
  serviceName: nats
  # None is ready until two have elected a leader.
  podManagementPolicy: Parallel
  selector:
    matchLabels: { app: nats }
  template:
    metadata:
      labels: { app: nats }
    spec:
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app: nats }
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        fsGroup: 1000
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: nats
          image: nats:2.15.1-alpine
          command: [nats-server, --config, /etc/hookonce/cluster.conf]
          env:
            - name: PASSWORD
              valueFrom: { secretKeyRef: { name: servers, key: NATS_PASSWORD } }
            # NATS parses the value, and without the quotes takes 12e4… for a number.
            - name: NATS_PASSWORD
              value: '"$(PASSWORD)"'
            - name: NATS_NAME
              valueFrom: { fieldRef: { fieldPath: metadata.name } }
            - name: NATS_ROUTES
              value: >-
                ["nats://route:$(PASSWORD)@nats-0.nats:6222",
                "nats://route:$(PASSWORD)@nats-1.nats:6222",
                "nats://route:$(PASSWORD)@nats-2.nats:6222"]
          ports:
            - { name: client, containerPort: 4222 }
            - { name: route, containerPort: 6222 }
            - { name: monitor, containerPort: 8222 }
          startupProbe:
            httpGet: { path: "/healthz?js-enabled-only=true", port: monitor }
            failureThreshold: 90
          livenessProbe:
            httpGet: { path: "/healthz?js-enabled-only=true", port: monitor }
            timeoutSeconds: 5
          # Waits for the streams to catch up, so that a rollout takes one copy away at a time.
          readinessProbe:
            httpGet: { path: /healthz, port: monitor }
            timeoutSeconds: 5
          resources:
            requests: { cpu: 250m, memory: 512Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: config, mountPath: /etc/hookonce, readOnly: true }
            - { name: data, mountPath: /var/lib/nats }
      volumes:
        - { name: config, configMap: { name: nats } }
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 10Gi }
---
apiVersion: v1
kind: Service
metadata:
  name: nats
spec:
  clusterIP: None
  # The servers must find each other before they can be ready.
  publishNotReadyAddresses: true
  selector: { app: nats }
  ports:
    - { name: client, port: 4222 }
    - { name: route, port: 6222 }
    - { name: monitor, port: 8222 }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: nats
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app: nats }
