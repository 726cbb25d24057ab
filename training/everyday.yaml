# Model-written phrasings, from which `generate.py` makes everyday requests.
#
# In a phrasing, (a|b) is a choice, [a] is optional, {parameter:pool} is a value from a pool, {parameter=value} is a value
# that the wording implies, and <parameter> takes the previous step's result.
# A skill with `takes` is defined here; * marks a required parameter, and a/b are names of which each copy picks one.
# The others are tools of the MCP reference servers. A domain's `shared` value is said once for the whole request.
pools:
  dir: [/srv/api, /home/kim/notes, ./build, /tmp/export, ~/projects/site, /var/backups, /opt/app/config, /mnt/share/docs, src/lib]
  file: [/etc/hosts.txt, notes.md, /tmp/out.txt, src/main.py, /home/kim/todo.txt, CHANGES.rst, ./config.yaml, /var/log/db.log, logs/run.json, setup.cfg]
  csv: [orders.csv, data/q3.csv, /tmp/visits.csv, "https://example.org/trips.csv", ./exports/stock.csv, payroll.csv]
  page: [out.html, reports/q3.html, /tmp/summary.html, weekly.html]
  url: ["https://example.org/news", "http://localhost:8080/health", "https://docs.example.net/a/b?x=1"]
  text: ["'Update the docs'", '"fix: retry, then fail"', "'all done'", '"Quarterly numbers"', "'Add tests and tidy up'", '"hello world"', "'wip'"]
  branch: [main, develop, feature/login, fix-123, release-2.1, staging, master, experiment, bugfix/crash]
  revision: [HEAD, HEAD~2, a1b2c3d, v1.4.0, 9f8e7d6]
  count: [2, 3, 5, 7, 10, 15, 25, 50, two, three, four, six, ten]
  amount: [100, 250, 1000, 40, 7500]
  zone: [Paris, New York, Sydney, Chicago, Singapore, London, Los Angeles, Cairo, UTC, Europe/Madrid, Toronto, Dubai]
  clock: ["3pm", "14:00", "8:15am", "11 am", "17:45"]
  glob: ["*.py", "*.md", "'*.log'", "*.json"]
  group: [country, department, store, category, year, customer, team, city, quarter, channel, status, vendor, region, month, product]
  measure: [price, cost, profit, quantity, salary, hours, weight, spend, score, revenue, units]
  member: [Germany, Retail, West, Acme, Tablet, April, Berlin, Marketing, pending, Premium, East, October, Monitor, shipped]
  table: [the data, the rows, it, them, that, the table, the orders, the sales, sales, orders, the records, the results, the sales data]
  term: [invoices, Kubernetes, "'onboarding'", payments, '"rate limit"', Alice, refunds]
  person: [Ana Silva, Bob, Priya, Tom Reed, Wei]
  email: [kim@example.com, ops@example.org, j.doe@example.net]
  id: [A-1042, ORD-77, 5531, c_981, 42, INV-2291]
  channel: ["#ops", "#general", "#data-alerts"]
  service: [billing, checkout, api-gateway, search, auth]
  city: [Oslo, Lima, Madrid, San Diego, Osaka]
  language: [French, German, Japanese]
domains:
  tables:
    - takes: {source/path/file/location: "string|Path or URL of the file."}
      names: [read_table, load_csv, load_data, import_csv, read_sales]
      about: [Read a CSV file or URL into a table., Load the sales data or another table from a CSV file., Load rows from a file.]
      gives: array
      first: true
      says: ["(load|read|open|import|get|take|fetch|grab|pull in|read in|using|from|start with) (the data|sales|the sales file|the sales CSV|the sales data|the table|the csv|our sales|the sales figures|the sales numbers)", "(load|read|open|import|take|fetch|download) [the data from|the file|the CSV at|the table in] {source:csv}"]
    - takes: {"*rows/table/data": array, "*value/equals": "string|The value to match.", column/field: "string|The column to look in.", "comparison/operator": [is, not, above, below]}
      names: [filter_table, filter_rows, select_rows, keep_matching]
      about: [Keep only the rows that match a value., Filter a table by the value of a column.]
      gives: array
      says: ["(filter|narrow|restrict|limit) [{:table}] (to|for|down to|on) [the] {value:member}<rows>", "(keep|select|take|pick) [only|just] [the] {value:member} [rows|ones|orders|sales]<rows>", "(keep|filter to|select|filter for) [only|just] the {value:member} {column:group}<rows>", "(keep|filter|select) [only] [the] (rows|records|orders) (where|whose) [the] {column:group} (is|equals|=) {value:member}<rows>", "filter [{:table}] (by|on|to) {column:group} {value:member}<rows>", "(keep|filter) [only] [the] (rows|orders) (with|where) {column:measure} [is] (above|over|greater than|more than){comparison=above} {value:amount}<rows>", "(keep|filter) [only] [the] (rows|orders) (with|where) {column:measure} [is] (below|under|less than){comparison=below} {value:amount}<rows>", "(exclude|leave out|filter out){comparison=not} [the] {value:member} [rows]<rows>", "keep [only] [the] rows (for|from|in) {value:member}<rows>"]
    - takes: {"*rows/table/data": array, "*group_by/by/key": "string|The column to group by.", column/measure/amount: "string|The amount to add up."}
      names: [sum_by, total_by, aggregate, group_totals]
      about: [Sum the amounts for each group., Total a table by a column., Aggregate rows and add up a column per group.]
      gives: array
      says: ["(total|sum|aggregate|add up|sum up|group|summarise|roll up|break down|tally up) [{:table}] (by|per|for each) {group_by:group}<rows>", "(total|sum|add up|sum up|compute the total|get the total|work out total|calculate the total) [the] {column:measure} (by|per|for each|in each) {group_by:group}<rows>", "(get|compute|calculate|show|give me) [the] totals (by|per|for each) {group_by:group}<rows>", "(add|sum|break) (it|them) up by {group_by:group}<rows>", "(get|show) [the] [total] {column:measure} (by|per) {group_by:group}<rows>", "get the (sales totals|total sales|sales) (by|per) {group_by:group}<rows>"]
    - takes: {"*rows/table/data": array, "*group_by/by/key": "string|The column to group by.", column/measure/amount: "string|The amount to average."}
      names: [mean_by, average_by, group_means]
      about: [Average the amounts for each group., Compute the mean of a column per group.]
      gives: array
      says: ["average [{:table}] (by|per|for each) {group_by:group}<rows>", "(average|compute the mean|find the average|get the average|what is the average|work out the mean) {column:measure} (by|per|for each) {group_by:group}<rows>"]
    - takes: {"*rows/table/data": array, "*group_by/by/key": "string|The column to group by."}
      names: [count_rows, count_by, frequency]
      about: [Count the rows in each group., How many records there are for each value of a column.]
      gives: array
      says: ["count [{:table}] (by|per|for each|in each) {group_by:group}<rows>", "[tell me|show] how many (rows|orders|records|sales) [there are|are there] (per|in each|for each) {group_by:group}<rows>"]
    - takes: {"*rows/table/data": array, limit/n/count: "integer|How many rows.", column/sort_by: "string|The column to rank by."}
      names: [top_n, top_rows, rank_rows]
      about: [Sort a table and take the top rows., The largest or best rows first.]
      gives: array
      says: ["(take|keep|show|pick|get|find|list) [only] the (top|best|largest|biggest|highest) {limit:count} [rows] [by {column:measure}]<rows>", "(take|keep|show) the {limit:count} (best|largest|biggest|highest) [by {column:measure}]<rows>", "(sort|rank) [{:table}] by {column:measure}<rows>"]
    - takes: {"*rows/table/data": array, title: "string|The title of the chart."}
      names: [plot, draw_chart, bar_chart, make_plot]
      about: [Draw a bar chart of a table., Plot the data as a graph.]
      gives: object
      says: ["(chart|plot|graph|visualise|visualize) [it|them|that|the result|the totals]<rows>", "(draw|make|create|show|give me) a (chart|bar chart|graph|plot) [of it|of the result] [(titled|called|with the title) {title:text}]<rows>"]
    - takes: {"*data/content": any, path/output: "string|The file to write.", title: "string|The title of the report."}
      names: [save_report, write_report, html_report, publish_report]
      about: [Write an HTML report with a chart and a table., Save the data as a report page.]
      last: true
      says: ["(make|write|create|build|produce|generate|give me) (a|an HTML|a chart|the) report [of it|from that] [(titled|called) {title:text}]<data>", "(save|write|export) (it|the report|a report|the result|a chart report|an HTML report) (to|as|in) {path:page}<data>", "(put|turn) (it|that|the result) (in|into) (a|an HTML|a chart) report [(at|called|named) {path:page}]<data>", "report (on it|it|the result)<data>", "(export|save) [it] (to|as) (HTML|html|a web page)<data>", "(write|make|create) (a|an HTML) report (to|at|named|called) {path:page}<data>"]
  git:
    - shared: {repo_path: dir}
    - {skill: git/git_status, says: ["(show|check|get|what is|what's|tell me) the [git|working tree|repo] status", "is the working tree clean", "git status"]}
    - {skill: git/git_log, says: ["(show|list|get|what are|give me) the (last|latest|most recent) {max_count:count} commits", "(show|get|read|list|print) the (git log|commit history|log|recent commits|history)"]}
    - {skill: git/git_diff_unstaged, says: ["(show|get|what are) (the|my) (unstaged|uncommitted) (changes|diff|edits)", "what have I changed but not staged"]}
    - {skill: git/git_diff_staged, says: ["(show|get|review) (the|my) staged (changes|diff)", "(what is|what's|show what is) staged"]}
    - {skill: git/git_diff, says: ["(diff|compare|show the diff|show the differences) (against|with) [branch] {target:branch}"]}
    - {skill: git/git_add, says: ["(stage|add|git add) [the file] {files:file}", "(stage|add) {files:file+}"]}
    - {skill: git/git_commit, says: ["commit [it|the changes|them|that] (with the message|with message|as|saying|with) {message:text}", "make a commit (with the message|called) {message:text}", "commit [it|the changes]"]}
    - {skill: git/git_reset, says: ["unstage (everything|all changes|all files)", "reset the (index|staged changes)"]}
    - {skill: git/git_create_branch, says: ["(create|make|start|cut) a [new] branch [called|named] {branch_name:branch} [(from|off|based on) {base_branch:branch}]", "create [the] branch {branch_name:branch}"]}
    - {skill: git/git_checkout, says: ["(switch to|check out|checkout|go to|change to) [branch] {branch_name:branch}", "(switch to|check out) the {branch_name:branch} branch"]}
    - {skill: git/git_show, says: ["(show|display|what is in) (commit|revision) {revision:revision}"]}
    - {skill: git/git_branch, says: ["(list|show) [the] {branch_type:=local} branches", "(list|show) {branch_type:=all} [the] branches", "(list|show) [the] {branch_type:=remote} branches", "(list|show) the branches"]}
  time:
    - {skill: time/get_current_time, says: ["(what time is it|what's the time|get the time|tell me the current time|time|check the local time) [now|right now] in {timezone:zone}"]}
    - {skill: time/convert_time, says: ["convert {time:clock} (from|in) {source_timezone:zone} [time] (to|into) {target_timezone:zone} [time]", "(what is|what's|when is) {time:clock} [in] {source_timezone:zone} [time] in {target_timezone:zone}", "what time is it in {target_timezone:zone} when it is {time:clock} in {source_timezone:zone}", "the call is at {time:clock} {source_timezone:zone} time(,|.) (when|what time) is that in {target_timezone:zone}"]}
  files:
    - {skill: fetch/fetch, says: ["(fetch|download|get|grab|open|read) [the page|the page at] {url:url}"]}
    - {skill: filesystem/read_text_file, says: ["(read|show|print|open|cat|show me|what's in|display) [the file|the contents of] {path:file}", "(show|print|read|get) the first {head:count} lines (of|in|from) {path:file}", "(show|print|read|get) the (last|final) {tail:count} lines (of|in|from) {path:file}"]}
    - {skill: filesystem/read_multiple_files, says: ["(read|open) [the files|both] {paths:file+}"]}
    - {skill: filesystem/write_file, anywhere: true, says: ["(write|save|put) [the text] {content:text} (to|in|into) {path:file}", "create [a file|the file] {path:file} (containing|with the text|with) {content:text}", "(save|write|store|put|dump) (it|that|the result|the output|them) (to|in|as|into) [the file] {path:file}<content>", "(save|write) (it|that|the result) to {path:file}<content>"]}
    - {skill: filesystem/create_directory, says: ["(create|make|add) (a|the|a new) (folder|directory) [called|at] {path:dir}", "mkdir {path:dir}"]}
    - {skill: filesystem/list_directory, says: ["(list|show|what are) [the] (files|contents|entries) (in|of|under) {path:dir}", "(list|ls|what's in|what is inside|show what is in) [the folder] {path:dir}"]}
    - {skill: filesystem/list_directory_with_sizes, says: ["list [the files in] {path:dir} with [their] sizes", "how big are the files in {path:dir}"]}
    - {skill: filesystem/directory_tree, says: ["(show|print|get) the [directory|folder] tree (of|for|under) {path:dir}"]}
    - {skill: filesystem/move_file, says: ["(move|rename) [the file] {source:file} (to|as) {destination:file}", "move {source:dir} to {destination:dir}"]}
    - {skill: filesystem/search_files, says: ["(find|search for|look for) [all] {pattern:glob} [files] (in|under) {path:dir}", "search {path:dir} for [files matching] {pattern:glob}"]}
    - {skill: filesystem/get_file_info, says: ["(get|show) [the] (info|metadata|details|size|permissions) (of|for|on) {path:file}", "how (big|large|old) is {path:file}", "when was {path:file} [last] modified"]}
    - {skill: filesystem/list_allowed_directories, says: ["(which|what) (directories|folders) (can you access|are allowed)"]}
  memory:
    - {skill: memory/search_nodes, says: ["search (memory|the graph|the knowledge graph) for {query:term}", "(find|search for) [anything about] {query:term} in (memory|the knowledge graph)"]}
    - {skill: memory/read_graph, says: ["(show|read|dump) the [whole|entire] [knowledge] graph"]}
    - {skill: memory/open_nodes, says: ["open the (node|nodes) {names:person+}"]}
    - {skill: memory/delete_entities, says: ["(delete|remove|forget) [the entity] {entityNames:person} from (memory|the graph)"]}
  office:
    - {takes: {"*email/address": string}, names: [find_customer, get_user, lookup_account], about: [Find a customer by e-mail address.], says: ["(find|look up|get) [the] (customer|user) [with the email] {email:email}"]}
    - {takes: {"*order_id/id": string}, names: [get_order, fetch_order], about: [Get one order., Return the details of an order.], says: ["(get|show|look up|fetch|pull up) order {order_id:id}"]}
    - {takes: {"*order_id/id": string, reason: string}, names: [cancel_order], about: [Cancel an order.], says: ["cancel order {order_id:id} [with the reason {reason:text}]"]}
    - {takes: {"*title/summary": string, assignee: string, priority: [low, normal, high]}, names: [create_ticket, open_issue], about: [Create a ticket in the helpdesk.], says: ["(file|open|create|raise) a [{priority:=high} priority] (ticket|issue) [titled|called|saying] {title:text} [(for|assigned to) {assignee:person}]"]}
    - {takes: {"*to/recipient": string, subject: string, "*body/text": string}, names: [send_email, send_mail], about: [Send an e-mail.], anywhere: true, says: ["(email|mail|send) (it|that|the result) to {to:email} [with the subject {subject:text}]<body>", "(email|send an email to) {to:email} saying {body:text}"]}
    - {takes: {"*channel": string, "*text/message": string}, names: [post_message, notify_channel], about: [Post a message to a chat channel.], anywhere: true, says: ["(post|send) {text:text} (to|in) {channel:channel}", "(post|share) (it|that|the result) (to|in) {channel:channel}<text>"]}
    - {takes: {"*service/name": string, force: boolean}, names: [restart_service], about: [Restart a service.], says: ["(restart|bounce) [the] {service:service} [service]", "force{force=true} restart {service:service}"]}
    - {takes: {"*service/name": string, "*replicas": integer}, names: [scale_service], about: [Set the number of replicas of a service.], says: ["scale [the] {service:service} [service] to {replicas:count} [replicas]"]}
    - {takes: {"*city/location": string, days: integer}, names: [get_weather, forecast], about: [The weather forecast for a city.], says: ["(get|check|what's) the (weather|forecast) (in|for) {city:city} [for the next {days:count} days]"]}
    - {takes: {"*text": string, "*language/target": string}, names: [translate], about: [Translate text.], anywhere: true, says: ["translate (it|that) (to|into) {language:language}<text>", "translate {text:text} (to|into) {language:language}"]}
    - {takes: {"*text/content": string}, names: [count_words, word_count], about: [Count the words in a text.], anywhere: true, says: ["count (the words in it|its words|the words)<text>"]}
    - {takes: {"*text/content/log": string}, names: [summarise, summarize_text], about: [Summarise a text.], anywhere: true, says: ["(summarise|summarize) (it|them|that|the output)<text>"]}
    - {takes: {"*path/file": string}, names: [delete_file, remove_file], about: [Delete a file.], says: ["(delete|remove|erase) [the file] {path:file}"]}
