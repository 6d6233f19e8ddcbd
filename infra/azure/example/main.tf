terraform {
  required_version = ">= 1.9"

  required_providers {
    azurerm = {
      source  = "hashicorp/azurerm"
      version = "~> 4.74"
    }
  }
}

# Left to its defaults, the provider calls each storage account with a shared key, which these refuse.
provider "azurerm" {
  storage_use_azuread = true

  features {
    storage {
      data_plane_available = false
    }
  }
}

data "azurerm_client_config" "current" {}

resource "azurerm_resource_group" "undrift" {
  name     = var.name
  location = var.location
}

module "undrift" {
  source = "./.."

  name                      = var.name
  resource_group_name       = azurerm_resource_group.undrift.name
  location                  = var.location
  vault_ids                 = var.vault_ids
  package                   = abspath("${path.module}/../../../functions/azure.zip")
  subscribe_to_new_versions = var.subscribe_to_new_versions
  operators                 = concat([data.azurerm_client_config.current.object_id], var.operators)
  alert_email               = var.alert_email
  alert_action_group_ids    = var.alert_action_group_ids
  allow_create              = var.allow_create
  subnet_id                 = var.subnet_id
  sweep_minutes             = var.sweep_minutes
  webhook_url               = var.webhook_url
}
