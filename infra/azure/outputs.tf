output "deployment" {
  description = "The value of `deployment` in undrift.toml."
  value       = azurerm_function_app_flex_consumption.handler.name
}

output "deploy_command" {
  description = "Deploys the package. Run it after the first apply, and for each new build."
  value = join(" ", [
    "az functionapp deployment source config-zip",
    "--subscription ${data.azurerm_client_config.current.subscription_id}",
    "--resource-group '${var.resource_group_name}'",
    "--name ${azurerm_function_app_flex_consumption.handler.name}",
    "--src '${replace(var.package, "'", "'\\''")}'",
  ])
}

output "vault_urls" {
  description = "The value of `azure.vaults` in undrift.toml."
  value       = local.vault_urls
}

output "handler_principal_id" {
  description = "The object id under which undrift's calls show in a vault's audit log."
  value       = azurerm_user_assigned_identity.handler.principal_id
}

output "state_account_id" {
  description = "The storage account that holds the ledger and the escrow."
  value       = azurerm_storage_account.state.id
}

output "application_insights_id" {
  description = "Where the handler's logs, notices and metrics are, in the table `traces`."
  value       = azurerm_application_insights.handler.id
}
