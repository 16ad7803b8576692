MiNiFi Config Version: 3
Flow Controller:
  name: Greenhouse
  comment: ''
Security Properties:
  keystore password: hunter2
Processors:
- name: Measure
  id: measure
  class: org.example.Stamp
  scheduling strategy: TIMER_DRIVEN
  scheduling period: 500 msec
  run duration nanos: 25000000
  auto-terminated relationships list: []
  Properties:
    unit: no
    scale: 1.10
    unset: ~
    listed:
    - value: one
- name: Keep
  class: org.example.Store
  max concurrent tasks: 2
  auto-terminated relationships list: [success]
  Properties: {Directory: out}
Connections:
- name: kept
  source id: measure
  source relationship names: [success]
  destination name: Keep
  max work queue size: 0
  queue prioritizer class: ''
- name: sent
  source name: Keep
  source relationship name: failure
  destination id: far-in
  queue prioritizer class: org.apache.nifi.prioritizer.FirstInFirstOutPrioritizer
Remote Processing Groups:
- name: Central
  url: http://localhost:8080/nifi
  proxy password: hunter2
  Input Ports:
  - {id: far-in, name: From plants, use compression: false}
Provenance Reporting:
  batch size: 10
