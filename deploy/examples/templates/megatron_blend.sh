# Source this in the job's script, and pass "${DATA_ARGS[@]}" to pretrain_gpt.py.
RUN_NAME=<% name %>
DATA_ARGS=(
    --data-path
    <% each %>
    <% weight %> "${DATA_DIR}/<% domain %>_text_document"
    <% end %>
)
