flowContents:
  name: Orders
  defaultMetadataHeapSwapBudget: 4mb
  controllerServices:
    - name: Site keys
      type: FileKeys
      properties:
        Password: opensesame
  processors:
    - name: Receive
      type: Listen
      properties:
        listen-port: 8081
        Headers: x-.*
        Keys: Site keys
    - name: Archive
      type: org.example.Store
      properties:
        Directory: out/${kind}
        On Conflict: replace # a redelivery is harmless
      penaltyDuration: 30 sec
      autoTerminatedRelationships: [success]
      retriedRelationships: [failure]
      retryCount: 3
  funnels:
    - name: Parked
      position: {x: 120, y: -40.5}
  processGroups:
    - name: Sort
      inputPorts:
        - name: in
      outputPorts:
        - name: urgent
      processors:
        - type: Route
          comments: |
            Anything that is not urgent
            is dropped.
          properties:
            urgent: ${priority:equals('1')}
          autoTerminatedRelationships: unmatched
      connections:
        - source: in
          destination: Route
        - source: Route
          destination: urgent
          selectedRelationships: [urgent]
  connections:
    - source: Receive
      destination: Sort/in
      selectedRelationships: [success]
      backPressureObjectThreshold: 500
      backPressureDataSizeThreshold: 1,024 MB
      loadBalanceStrategy: ROUND_ROBIN
    - source: Sort/urgent
      destination: Archive
      metadataHeapSwapBudget: 2 MB
      prioritizers: [PriorityAttributePrioritizer]
    - source: Archive
      destination: Parked
      selectedRelationships: [failure]
      flowFileExpiration: 48 Hours
