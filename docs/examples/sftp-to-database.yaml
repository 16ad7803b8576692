# Loads a vendor's CSV files into a table, beside a flow that has nothing to do with it.
#
# While the table is locked, the first connection fills and the backlog stays on the vendor's server.
# The posts go on being written. After a crash a file may be loaded again, which an upsert makes harmless.
flowContents:
  name: Edge
  parameterContextName: Edge
  controllerServices:
    - name: Warehouse
      type: DBCPConnectionPool
      properties:
        Database Connection URL: '#{database.url}'
        Database User: '#{database.user}'
        Password: '#{database.password}'
    - name: CSV
      type: CSVReader
  processors:
    - name: Collect
      type: GetSFTP
      properties:
        Hostname: '#{sftp.host}'
        Port: '#{sftp.port}'
        Username: '#{sftp.user}'
        Private Key Path: '#{sftp.key}'
        Host Key File: '#{sftp.known.hosts}'
        Remote Path: '#{sftp.directory}'
    - name: Load
      type: PutDatabaseRecord
      properties:
        Record Reader: CSV
        Database Connection Pooling Service: Warehouse
        Statement Type: UPSERT
        Table Name: orders
      autoTerminatedRelationships: [success]
    - name: Set aside
      type: PutFile
      properties:
        Directory: rejected
        Conflict Resolution Strategy: replace
      autoTerminatedRelationships: [success]
    - name: Listen
      type: ListenHTTP
      properties:
        Listening Port: 8081
    - name: Write
      type: PutFile
      properties:
        Directory: out
        Conflict Resolution Strategy: replace
      autoTerminatedRelationships: [success]
  connections:
    - source: Collect
      destination: Load
      selectedRelationships: [success]
      backPressureObjectThreshold: 500
      backPressureDataSizeThreshold: 256 MB
    - source: Load
      destination: Load
      selectedRelationships: [retry]
      backPressureObjectThreshold: 500
      backPressureDataSizeThreshold: 256 MB
      comments: 'lint: allow endless-retry so that files wait out a lock'
    - source: Load
      destination: Set aside
      selectedRelationships: [failure]
    - source: Set aside
      destination: Set aside
      selectedRelationships: [failure]
      comments: 'lint: allow endless-retry so that files wait until ./rejected can be written'
    - source: Listen
      destination: Write
      selectedRelationships: [success]
      backPressureObjectThreshold: 500
      backPressureDataSizeThreshold: 256 MB
    - source: Write
      destination: Write
      selectedRelationships: [failure]
      comments: 'lint: allow endless-retry so that posts wait until ./out can be written'
parameterContexts:
  Edge:
    parameters:
      - {name: sftp.host, value: sftp.example.com}
      - {name: sftp.port, value: '22'}
      - {name: sftp.user, value: edge}
      - {name: sftp.key, value: id_ed25519}
      - {name: sftp.known.hosts, value: known_hosts}
      - {name: sftp.directory, value: landing}
      - {name: database.url, value: 'jdbc:postgresql://localhost/warehouse'}
      - {name: database.user, value: edge}
      - {name: database.password, sensitive: true, fromEnvironment: DATABASE_PASSWORD}
