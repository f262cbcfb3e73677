project_name_override: veilstat-api
package_name_override: veilstat_api
literal_enums: true
content_type_overrides:
  application/problem+json: application/json
  "*/*": application/octet-stream
