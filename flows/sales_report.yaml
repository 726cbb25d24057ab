# After a change, run: skillweaver generate flows/sales_report.yaml
version: 1
name: sales-report
request: Load the sales data, total it by region and make a chart report
parameters:
  source: {type: string, default: sales.csv, description: A CSV file or URL.}
  group_by: {type: string, default: region, description: A column such as region or product.}
  path: {type: string, default: report.html, description: Where to write the report.}
steps:
  - id: sales
    skill: tools/load_csv
    arguments: {source: {$param: source}}
  - id: totals
    skill: tools/total_by
    arguments: {rows: {$step: sales}, group_by: {$param: group_by}}
  - id: report
    skill: tools/write_report
    arguments: {data: {$step: totals}, path: {$param: path}}
