"""The GraphQL API. docs/reference/graphql.md is its manual, and schema.graphql its contract."""
