"""Drives a node as a script written for NiFi would. Arguments: its URL and its certificate."""

import json
import os
import sys

import nipyapi
from nipyapi import canvas, nifi, parameters, security, utils, versioning

url, certificate = sys.argv[1:]
nipyapi.config.nifi_config.ssl_ca_cert = certificate
nipyapi.config.short_retry_delay = 0.05
nipyapi.config.short_max_wait = nipyapi.config.long_max_wait = 120
utils.set_endpoint(url, ssl=True)
username = os.environ["SINGLE_USER_CREDENTIALS_USERNAME"]
assert not security.service_login("nifi", username, "not the password", bool_response=True)
assert security.service_login("nifi", username, os.environ["SINGLE_USER_CREDENTIALS_PASSWORD"])
assert security.get_service_access_status().identity == username


def add(group, kind, **config):
    kind = canvas.get_processor_type(kind)
    return canvas.create_processor(group, kind, (0, 0), config=nifi.ProcessorConfigDTO(**config))


def await_queued(connection, count):
    def has_them():
        status = canvas.get_connection(connection).status
        return status.aggregate_snapshot.flow_files_queued == count

    utils.wait_to_complete(has_them)


def contents(connection):
    listed = canvas.list_flowfiles(connection)
    return [canvas.get_flowfile_content(connection, it.uuid, decode="text") for it in listed]


# Build.
root = canvas.get_process_group(canvas.get_root_pg_id(), "id")
group = canvas.create_process_group(root, "Greetings")
context = parameters.create_parameter_context(
    "Words",
    parameters=[
        parameters.prepare_parameter("greeting", "hello"),
        parameters.prepare_parameter("key", "hunter2", sensitive=True),
    ],
)
parameters.assign_context_to_process_group(group, context.id)
make = add(group, "GenerateFlowFile", scheduling_period="1 hour")
make = canvas.update_processor(
    make, canvas.prepare_processor_config(make, {"Custom Text": "#{greeting}", "Batch Size": "3"})
)
tag = add(group, "UpdateAttribute", properties={"seen": "yes"})
assert {it.id for it in canvas.list_invalid_processors()} == {make.id, tag.id}
port = canvas.create_port(group.id, "OUTPUT_PORT", "Out", "STOPPED")
canvas.create_connection(make, tag)
canvas.create_connection(tag, port, ["success"])
backlog = canvas.create_connection(port, canvas.create_funnel(root.id))
backlog = canvas.update_connection(backlog, name="Backlog", bends=[(1, 2)])
assert not canvas.list_invalid_processors()

# Start, and change a parameter of what runs: it is restarted, and so makes three more.
assert canvas.schedule_process_group(group.id, True)
assert canvas.get_process_group("Greetings").running_count == 3
await_queued(backlog, 3)
parameters.update_parameter_in_context(context.id, "greeting", "goodbye")
await_queued(backlog, 6)
assert canvas.schedule_process_group(group.id, False)
assert canvas.get_processor("GenerateFlowFile").component.state == "STOPPED"

# List and purge.
assert contents(backlog) == ["hello"] * 3 + ["goodbye"] * 3
assert canvas.peek_flowfiles(backlog)[0].attributes["seen"] == "yes"
canvas.purge_connection(backlog.id)
assert canvas.list_flowfiles(backlog) == []

# Export and import.
definition = versioning.export_process_group_definition(group)
assert "hunter2" not in definition + str(parameters.get_parameter_context("Words"))
assert len(json.loads(definition)["flowContents"]["processors"]) == 2
copy = versioning.import_process_group_definition(root, definition, position=(500, 0))
assert (copy.component.name, copy.stopped_count) == ("Greetings", 3) and copy.id != group.id
source = next(it for it in canvas.list_all_processors(copy.id) if "Generate" in it.component.name)
assert canvas.schedule_processor(source, "RUN_ONCE")
assert contents(canvas.get_component_connections(source)[0]) == ["goodbye"] * 3
assert canvas.get_processor_state(source).component_state.local_state.total_entry_count == 0
canvas.clear_processor_state(source)

# Tidy up.
assert canvas.list_all_controllers(include_reporting_tasks=True) == []
canvas.delete_process_group(copy, force=True)
canvas.delete_process_group(group, force=True)
parameters.delete_parameter_context(parameters.delete_parameter_from_context(context, "key"))
assert len(canvas.list_all_process_groups()) == 1 and not parameters.list_all_parameter_contexts()
