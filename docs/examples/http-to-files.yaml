# Writes the body of each HTTP post to a file of its own in ./out.
flowContents:
  name: HTTP to files
  processors:
    - name: Listen
      type: ListenHTTP
      properties:
        Listening Port: 8081
    - name: Write
      type: PutFile
      properties:
        Directory: out
        # A FlowFile may be delivered again after a crash, under the same name.
        Conflict Resolution Strategy: replace
      autoTerminatedRelationships: [success]
  connections:
    - source: Listen
      destination: Write
      selectedRelationships: [success]
      backPressureObjectThreshold: 500
      backPressureDataSizeThreshold: 256 MB
    - source: Write
      destination: Write
      selectedRelationships: [failure]
      comments: 'lint: allow endless-retry so that posts wait until ./out can be written'
