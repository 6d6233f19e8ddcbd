output "deploy_command" {
  description = "Deploys the package."
  value       = module.undrift.deploy_command
}

output "deployment" {
  description = "The value of `deployment` in undrift.toml."
  value       = module.undrift.deployment
}

output "vault_urls" {
  description = "The value of `azure.vaults` in undrift.toml."
  value       = module.undrift.vault_urls
}
