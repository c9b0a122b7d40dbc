# usage: kubectl apply --filename launch/jobs/kubernetes.yaml
# Set the image and the bucket first. For N hosts, change `completions`, `parallelism` and
# --num_processes together.
apiVersion: v1
kind: Service
metadata:
  name: kgjax
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    batch.kubernetes.io/job-name: kgjax
---
apiVersion: batch/v1
kind: Job
metadata:
  name: kgjax
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  backoffLimit: 12
  podFailurePolicy:
    rules:
      # A mistake in the command will not go away.
      - action: FailJob
        onExitCodes: {operator: In, values: [2]}
      # The run saved after SIGTERM, so starting it again costs no attempt.
      - action: Ignore
        onExitCodes: {operator: In, values: [143]}
      - action: Ignore
        onPodConditions: [{type: DisruptionTarget, status: "True"}]
  template:
    spec:
      subdomain: kgjax
      restartPolicy: Never
      terminationGracePeriodSeconds: 180
      containers:
        - name: train
          image: YOUR_REGISTRY/kgjax:latest
          env:
            - name: PROCESS_ID
              valueFrom:
                fieldRef:
                  fieldPath: metadata.annotations['batch.kubernetes.io/job-completion-index']
          args:
            - train
            - --config=nbfnet:fb15k237
            - --workdir=gs://YOUR_BUCKET/runs/a
            - --coordinator=kgjax-0.kgjax:8476
            - --num_processes=2
            - --process_id=$(PROCESS_ID)
          resources:
            limits:
              nvidia.com/gpu: 4
