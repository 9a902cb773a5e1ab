output_dir: ${oc.env:SCRATCH}/proxies/<% name %>
datasets:
  - {path: /data/common_crawl, weight: <% weight web %>}
  - {path: /data/the_stack, weight: <% weight code %>}
  <% if books %>
  - {path: /data/gutenberg, weight: <% weight books %>}
  <% end %>
