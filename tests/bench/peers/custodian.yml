policies:
  - name: protected
    resource: aws.secrets-manager
    filters:
      - "tag:undrift": protect
