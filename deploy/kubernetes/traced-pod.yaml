# What a pod needs in order to be traced. It also starts on a node that has no gpumemd.
apiVersion: v1
kind: Pod
metadata:
  name: train
spec:
  restartPolicy: Never
  containers:
    - name: train
      image: pytorch/pytorch
      command: [python, train.py]
      resources:
        limits: {nvidia.com/gpu: 1}
      env:
        - {name: CUDA_INJECTION64_PATH, value: /opt/gpumemd/lib/libgpumem.so}
        - name: POD_NAME
          valueFrom: {fieldRef: {fieldPath: metadata.name}}
        - name: POD_NAMESPACE
          valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
      volumeMounts:
        - {name: gpumemd-injector, mountPath: /opt/gpumemd, readOnly: true}
        - {name: gpumemd-socket, mountPath: /run/gpumemd, readOnly: true}
  volumes:
    - name: gpumemd-injector
      hostPath: {path: /opt/gpumemd-injector, type: DirectoryOrCreate}
    - name: gpumemd-socket
      hostPath: {path: /run/gpumemd, type: DirectoryOrCreate}
