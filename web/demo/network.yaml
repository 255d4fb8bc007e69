# Each node hangs from its rack's switch, each rack from its zone's, and the zones meet at a core.
apiVersion: v1
kind: List
items:
  - apiVersion: stowage.dev/v1alpha1
    kind: TopologyLink
    metadata: {name: zone-a-uplink}
    spec: {ends: [{switch: zone-a}, {switch: core}], latency: 400us, bandwidth: 10G}
  - apiVersion: stowage.dev/v1alpha1
    kind: TopologyLink
    metadata: {name: rack-a1-uplink}
    spec: {ends: [{switch: rack-a1}, {switch: zone-a}], latency: 20us, bandwidth: 40G}
  - apiVersion: stowage.dev/v1alpha1
    kind: TopologyLink
    metadata: {name: node-a1-uplink}
    spec: {ends: [{node: node-a1}, {switch: rack-a1}], latency: 5us, bandwidth: 25G}
  - apiVersion: stowage.dev/v1alpha1
    kind: TopologyLink
    metadata: {name: node-a2-uplink}
    spec: {ends: [{node: node-a2}, {switch: rack-a1}], latency: 5us, bandwidth: 25G}
  - apiVersion: stowage.dev/v1alpha1
    kind: TopologyLink
    metadata: {name: rack-a2-uplink}
    spec: {ends: [{switch: rack-a2}, {switch: zone-a}], latency: 20us, bandwidth: 40G}
  - apiVersion: stowage.dev/v1alpha1
    kind: TopologyLink
    metadata: {name: node-a3-uplink}
    spec: {ends: [{node: node-a3}, {switch: rack-a2}], latency: 5us, bandwidth: 25G}
  - apiVersion: stowage.dev/v1alpha1
    kind: TopologyLink
    metadata: {name: gpu-a1-uplink}
    spec: {ends: [{node: gpu-a1}, {switch: rack-a2}], latency: 5us, bandwidth: 100G}
  - apiVersion: stowage.dev/v1alpha1
    kind: TopologyLink
    metadata: {name: zone-b-uplink}
    spec: {ends: [{switch: zone-b}, {switch: core}], latency: 400us, bandwidth: 10G}
  - apiVersion: stowage.dev/v1alpha1
    kind: TopologyLink
    metadata: {name: rack-b1-uplink}
    spec: {ends: [{switch: rack-b1}, {switch: zone-b}], latency: 20us, bandwidth: 40G}
  - apiVersion: stowage.dev/v1alpha1
    kind: TopologyLink
    metadata: {name: node-b1-uplink}
    spec: {ends: [{node: node-b1}, {switch: rack-b1}], latency: 5us, bandwidth: 25G}
  - apiVersion: stowage.dev/v1alpha1
    kind: TopologyLink
    metadata: {name: node-b2-uplink}
    spec: {ends: [{node: node-b2}, {switch: rack-b1}], latency: 5us, bandwidth: 25G}
  - apiVersion: stowage.dev/v1alpha1
    kind: TopologyLink
    metadata: {name: rack-b2-uplink}
    spec: {ends: [{switch: rack-b2}, {switch: zone-b}], latency: 20us, bandwidth: 40G}
  - apiVersion: stowage.dev/v1alpha1
    kind: TopologyLink
    metadata: {name: node-b3-uplink}
    spec: {ends: [{node: node-b3}, {switch: rack-b2}], latency: 5us, bandwidth: 25G}
  - apiVersion: stowage.dev/v1alpha1
    kind: TopologyLink
    metadata: {name: gpu-b1-uplink}
    spec: {ends: [{node: gpu-b1}, {switch: rack-b2}], latency: 5us, bandwidth: 100G}
  - apiVersion: stowage.dev/v1alpha1
    kind: TopologyLink
    metadata: {name: zone-c-uplink}
    spec: {ends: [{switch: zone-c}, {switch: core}], latency: 400us, bandwidth: 10G}
  - apiVersion: stowage.dev/v1alpha1
    kind: TopologyLink
    metadata: {name: rack-c1-uplink}
    spec: {ends: [{switch: rack-c1}, {switch: zone-c}], latency: 20us, bandwidth: 40G}
  - apiVersion: stowage.dev/v1alpha1
    kind: TopologyLink
    metadata: {name: node-c1-uplink}
    spec: {ends: [{node: node-c1}, {switch: rack-c1}], latency: 5us, bandwidth: 25G}
  - apiVersion: stowage.dev/v1alpha1
    kind: TopologyLink
    metadata: {name: node-c2-uplink}
    spec: {ends: [{node: node-c2}, {switch: rack-c1}], latency: 5us, bandwidth: 25G}
  - apiVersion: stowage.dev/v1alpha1
    kind: TopologyLink
    metadata: {name: rack-c2-uplink}
    spec: {ends: [{switch: rack-c2}, {switch: zone-c}], latency: 20us, bandwidth: 40G}
  - apiVersion: stowage.dev/v1alpha1
    kind: TopologyLink
    metadata: {name: node-c3-uplink}
    spec: {ends: [{node: node-c3}, {switch: rack-c2}], latency: 5us, bandwidth: 25G}
  - apiVersion: stowage.dev/v1alpha1
    kind: TopologyLink
    metadata: {name: gpu-c1-uplink}
    spec: {ends: [{node: gpu-c1}, {switch: rack-c2}], latency: 5us, bandwidth: 100G}
  - apiVersion: stowage.dev/v1alpha1
    kind: TopologyLink
    metadata: {name: infer-a1-uplink}
    spec: {ends: [{node: infer-a1}, {switch: rack-a2}], latency: 5us, bandwidth: 100G}
  - apiVersion: stowage.dev/v1alpha1
    kind: TopologyLink
    metadata: {name: infer-b1-uplink}
    spec: {ends: [{node: infer-b1}, {switch: rack-b2}], latency: 5us, bandwidth: 100G}
