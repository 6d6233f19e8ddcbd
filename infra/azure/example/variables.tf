variable "name" {
  description = "A name that is free in all of Azure, such as `undrift-payments`."
  type        = string
}

variable "location" {
  description = "The region of the vaults."
  type        = string
}

variable "vault_ids" {
  description = "The resource ids of the vaults to protect."
  type        = set(string)
}

variable "alert_email" {
  description = "An address to send alerts to."
  type        = string
}

variable "subscribe_to_new_versions" {
  description = "Turn this on once the package is deployed."
  type        = bool
  default     = false
}
