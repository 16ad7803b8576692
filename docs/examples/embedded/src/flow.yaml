flowContents:
  name: Sort by length
  parameterContextName: Places
  processors:
    - name: Take
      type: GetFile
      properties:
        Input Directory: "#{directory}/in"
    - name: Count
      type: CountWords
    - name: File away
      type: PutFile
      properties:
        Directory: "#{directory}/out/${word.count:replaceNull('none')}"
      autoTerminatedRelationships: [success]
  connections:
    - source: Take
      destination: Count
      selectedRelationships: [success]
      backPressureObjectThreshold: 500
      backPressureDataSizeThreshold: 256 MB
    - {source: Count, destination: File away, selectedRelationships: [success, failure]}
    - {source: File away, destination: Not written, selectedRelationships: [failure]}
  funnels:
    - name: Not written
parameterContexts:
  Places:
    parameters:
      - {name: directory, value: .}
