# The tests and the demo reach each Redis through one of these node ports.
kind: Cluster
apiVersion: kind.x-k8s.io/v1alpha4
nodes:
  - role: control-plane
    extraPortMappings:
      - {containerPort: 30380, hostPort: 30380, listenAddress: 127.0.0.1}
      - {containerPort: 30381, hostPort: 30381, listenAddress: 127.0.0.1}
      - {containerPort: 30382, hostPort: 30382, listenAddress: 127.0.0.1}
      - {containerPort: 30383, hostPort: 30383, listenAddress: 127.0.0.1}
      - {containerPort: 30384, hostPort: 30384, listenAddress: 127.0.0.1}
      - {containerPort: 30385, hostPort: 30385, listenAddress: 127.0.0.1}
      - {containerPort: 30386, hostPort: 30386, listenAddress: 127.0.0.1}
      - {containerPort: 30387, hostPort: 30387, listenAddress: 127.0.0.1}
      - {containerPort: 30388, hostPort: 30388, listenAddress: 127.0.0.1}
      - {containerPort: 30389, hostPort: 30389, listenAddress: 127.0.0.1}
      - {containerPort: 30390, hostPort: 30390, listenAddress: 127.0.0.1}
      - {containerPort: 30391, hostPort: 30391, listenAddress: 127.0.0.1}
      - {containerPort: 30392, hostPort: 30392, listenAddress: 127.0.0.1}
      - {containerPort: 30393, hostPort: 30393, listenAddress: 127.0.0.1}
      - {containerPort: 30394, hostPort: 30394, listenAddress: 127.0.0.1}
      - {containerPort: 30395, hostPort: 30395, listenAddress: 127.0.0.1}
